//! Making a cluster and looking into it, from a control-plane host.

use serde_json::Value;

use super::config::ClusterConfig;
use super::host::Host;
use super::outcome::Outcome;
use super::wait::{TIMEOUT, eventually};

const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

impl Host<'_> {
    /// Builds the cluster that /root/init.yaml describes, without addons.
    #[track_caller]
    pub fn init_by_phases(&self) {
        for phase in [
            "certs all",
            "kubeconfig all",
            "control-plane all",
            "etcd local",
            "kubelet-start",
            "upload-config all",
            "mark-control-plane",
            "bootstrap-token",
        ] {
            self.sh(&format!("kubestrap init phase {phase} --config /root/init.yaml"));
        }
    }

    /// Runs `kubestrap init`, which must succeed.
    #[track_caller]
    pub fn init(&self, config: &ClusterConfig) -> Outcome {
        config.write_to(self);
        self.run("kubestrap init --config /root/init.yaml").succeeds()
    }

    /// A worker's `kubestrap join` command, with a new token.
    #[track_caller]
    pub fn join_command(&self) -> String {
        self.sh("kubestrap token create --print-join-command")
    }

    /// The hash of the cluster CA's public key, as a join command has it.
    #[track_caller]
    pub fn ca_pin(&self) -> String {
        self.sh("openssl x509 -in /etc/kubernetes/pki/ca.crt -noout -pubkey |
            openssl pkey -pubin -outform der | sha256sum | sed 's/^/sha256:/; s/ .*//'")
    }

    /// Makes `NAME.crt` without any extension, as older OpenSSL does, and `NAME.key`. `ca` has no ending.
    #[track_caller]
    pub fn issue_version_1(&self, ca: &str, subject: &str, name: &str) {
        self.sh(&format!(
            "openssl req -x509v1 -config /dev/null -newkey rsa:2048 -noenc -subj {subject} \
                -CA {ca}.crt -CAkey {ca}.key -keyout {name}.key -out {name}.crt
            openssl x509 -in {name}.crt -noout -text | grep 'Version: 1 '"
        ));
    }

    /// The names in the cluster's stored list of addons.
    #[track_caller]
    pub fn stored_addons(&self) -> Vec<String> {
        let stored = self
            .kubectl("-n kube-system get configmap kubeadm-config -o 'jsonpath={.data.addons}'");
        let stored: Value = serde_json::from_str(&stored).expect("a stored list in JSON");
        let has_chart = stored.to_string().contains("releaseNamespace");
        assert_eq!(stored["formatVersion"], if has_chart { 2 } else { 1 });
        let addons = stored["addons"].as_array().expect("a list of addons");
        let name = |addon: &Value| addon["name"].as_str().expect("a name").to_owned();
        addons.iter().map(name).collect()
    }

    /// Runs the real `kubeadm init`.
    #[track_caller]
    pub fn kubeadm_init(&self, config: &ClusterConfig) {
        config.write_to(self);
        self.sh("kubeadm init --config /root/init.yaml");
        self.fit_corefile_to_the_lab();
    }

    /// kubeadm's Corefile has `disable` lines, which the lab's older CoreDNS refuses.
    #[track_caller]
    pub fn fit_corefile_to_the_lab(&self) {
        self.sh(&format!(
            "{KUBECTL} -n kube-system get configmap coredns -o yaml | sed '/disable /d' | {KUBECTL} replace -f -"
        ));
        self.kubectl("-n kube-system delete pods -l k8s-app=kube-dns --wait=false");
    }

    /// Runs kubectl as the administrator. The arguments are shell text, and may end in a pipe.
    #[must_use = "assert on the outcome, or use `kubectl`"]
    pub fn try_kubectl(&self, arguments: &str) -> Outcome {
        self.run(&format!("{KUBECTL} {arguments}"))
    }

    /// Runs kubectl, which must succeed, and returns its trimmed standard output.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        let outcome = self.try_kubectl(arguments).succeeds();
        outcome.stdout.trim().to_owned()
    }

    /// Repeats kubectl until it succeeds with exactly this output.
    #[track_caller]
    pub fn await_kubectl(&self, arguments: &str, expected: &str) {
        self.await_output(&format!("{KUBECTL} {arguments}"), expected);
    }

    /// `kubectl get`, parsed.
    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))).expect("JSON")
    }

    #[track_caller]
    pub fn await_ready(&self, nodes: &[&Host]) {
        let status = r#"-o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'"#;
        for node in nodes {
            self.await_kubectl(&format!("get node {} {status}", node.name()), "True");
        }
    }

    /// Waits for a sign of life from the node's kubelet: a Node can show a stale Ready.
    #[track_caller]
    pub fn await_lease_renewal(&self, node: &Host) {
        let query = format!(
            "-n kube-node-lease get lease {} -o 'jsonpath={{.spec.renewTime}}'",
            node.name()
        );
        let renewed_at = || self.try_kubectl(&query).result();
        let first = eventually("the node has a Lease", TIMEOUT, renewed_at);
        eventually("the node renews its Lease", TIMEOUT, || {
            let seen = renewed_at()?;
            if seen == first { Err(seen) } else { Ok(()) }
        });
    }

    /// Starts a Pod on a node that logs `NAME started` and answers HTTP on port 8080 with
    /// `hello from NAME`, and waits until it runs. Its label is `run=NAME`.
    #[track_caller]
    pub fn start_web_pod(&self, name: &str, node: &Host) {
        // The controller manager makes it shortly after init, and no Pod is admitted before.
        self.await_kubectl("get serviceaccount default -o name", "serviceaccount/default");
        let script = format!(
            "echo hello from {name} >/index.html; echo {name} started; exec busybox httpd -f -p 8080 -h /"
        );
        let placement = format!(
            r#"{{"spec":{{"nodeName":"{}","terminationGracePeriodSeconds":1}}}}"#,
            node.name()
        );
        self.kubectl(&format!(
            "run {name} --image=lab.test/busybox:1 --overrides='{placement}' -- sh -c '{script}'"
        ));
        let phase = format!("get pod {name} -o 'jsonpath={{.status.phase}}'");
        self.await_kubectl(&phase, "Running");
    }

    /// Waits until the Pod `client` gets the web Pod `server`'s page from this host name.
    #[track_caller]
    pub fn await_page(&self, client: &str, host_name: &str, server: &str) {
        let fetch =
            format!("exec {client} -- busybox timeout 2 busybox wget -qO- http://{host_name}");
        self.await_kubectl(&fetch, &format!("hello from {server}"));
    }

    /// Leaves the Pods `client` and `web`, and the Service `web`, in place.
    #[track_caller]
    pub fn assert_service_answers_by_name(&self, client_node: &Host, server_node: &Host) {
        self.start_web_pod("web", server_node);
        self.kubectl("expose pod web --port 80 --target-port 8080");
        self.start_web_pod("client", client_node);
        self.await_page("client", "web.default.svc.cluster.local", "web");
    }
}
