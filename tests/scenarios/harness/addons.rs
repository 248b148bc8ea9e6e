//! Addons to install: small workloads, and a chart.

use serde_json::{Value, json};

use super::host::Host;

pub const BUSYBOX: &str = "lab.test/busybox:1";
/// It is in every chart's values, and must be in nothing that kubestrap prints or stores in the open.
pub const PASSWORD: &str = "correct-horse-battery";

/// A Deployment that runs `script` on any node, in namespace `default` unless the chart has its own.
pub fn deployment(name: &str, image: &str, script: &str) -> Value {
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {
                    "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
                    "terminationGracePeriodSeconds": 1,
                    "containers": [{"name": "main", "image": image, "args": ["sh", "-c", script], "readinessProbe": probe}],
                },
            },
        },
    })
}

pub fn serving(word: &str) -> String {
    format!("echo {word} >/index.html; exec busybox httpd -f -p 8080 -h /")
}

/// Its values are `word`, `login`, `image`, and the switches `broken`, `lean` and `slow`.
const TEMPLATES: &str = r#"
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {login: "{{ .Values.login }}"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {word: "{{ .Values.word }}", url: "db://{{ .Values.login }}"}
{{- if not .Values.lean }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {a: "{{ .Values.login }}"}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
{{- end }}
{{- if .Values.slow }}
---
apiVersion: v1
kind: Pod
metadata:
  name: hook
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  tolerations: [{operator: Exists}]
  containers: [{name: main, image: "{{ .Values.image }}", args: [sleep, "600"]}]
{{- end }}
"#;
const DEFINITION: &str = "
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: greetings.lab.test},
 spec: {group: lab.test, scope: Cluster, names: {kind: Greeting, plural: greetings},
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
";

impl Host<'_> {
    pub fn write_objects(&self, path: &str, objects: &[Value]) {
        self.write(
            path,
            &Vec::from_iter(objects.iter().map(|it| format!("{it:#}\n"))).join("---\n"),
        );
    }

    /// Writes the chart `hello`, version 0.1.0, into `directory`.
    pub fn write_chart(&self, directory: &str, image: &str) {
        let script = format!(
            "{{{{ if .Values.broken }}}}echo no way in with {{{{ .Values.login }}}}; exit 7; {{{{ end }}}}{}",
            serving("{{ .Values.word }}")
        );
        self.write(
            &format!("{directory}/Chart.yaml"),
            "{apiVersion: v2, name: hello, version: 0.1.0}",
        );
        self.write(
            &format!("{directory}/values.yaml"),
            &json!({"word": "none", "login": "none", "image": image}).to_string(),
        );
        self.write(&format!("{directory}/crds/greetings.yaml"), DEFINITION);
        self.write(&format!("{directory}/templates/objects.yaml"), TEMPLATES);
        self.write_objects(
            &format!("{directory}/templates/web.yaml"),
            &[deployment("hello", "{{ .Values.image }}", &script)],
        );
    }

    /// What the ready Pods of a Deployment from [`deployment`] serve.
    #[track_caller]
    pub fn await_served(&self, namespace: &str, name: &str, word: &str) {
        self.await_kubectl(
            &format!("-n {namespace} exec deployment/{name} -- busybox cat /index.html"),
            word,
        );
    }

    /// Its entry in `addon list`.
    #[track_caller]
    pub fn addon(&self, name: &str) -> Value {
        let list = self.json("kubestrap addon list");
        list["addons"]
            .as_array()
            .expect("a list")
            .iter()
            .find(|it| it["name"] == name)
            .cloned()
            .unwrap_or_default()
    }
}
