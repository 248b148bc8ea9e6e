//! Runs the binary in a scratch directory, with nothing inherited from the environment.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

/// Settles all that init would otherwise find out from the machine. Further fields follow on line 5.
pub const INIT: &str = "apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.10}
nodeRegistration: {name: localhost, criSocket: 'unix:///nonexistent/cri.sock'}
";

/// ECDSA keys take no time to make. Further fields follow on line 4.
pub const CLUSTER: &str = "apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
encryptionAlgorithm: ECDSA-P256
";

pub struct Sandbox {
    directory: TempDir,
    variables: Vec<(&'static str, &'static str)>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), variables: Vec::new() }
    }

    /// With a `cluster.yaml` whose ClusterConfiguration has `fields` from line 4 on.
    pub fn with_cluster(fields: &str) -> Self {
        Self::new().file("cluster.yaml", format!("{CLUSTER}{fields}\n---\n{INIT}"))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn variable(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    /// Puts a kubelet on the `PATH` that only tells its version.
    pub fn kubelet(self, version: &str) -> Self {
        // Written by a child: a file that this process has open for writing leaks into other
        // tests' forks, and cannot be executed until they exec.
        let script = r#"printf '#!/bin/sh\necho Kubernetes %s\n' "$1" > "$2" && chmod +x "$2""#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh", version]).arg(self.path("kubelet"));
        assert!(shell.status().unwrap().success());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().canonicalize().unwrap().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The words of `line` are the arguments. A dry run's files land in `dry-run/`.
    pub fn run(&self, line: &str) -> Outcome {
        self.run_with(line, Stdio::null())
    }

    pub fn pipe(&self, name: &str, line: &str) -> Outcome {
        self.run_with(line, File::open(self.path(name)).unwrap().into())
    }

    /// A dry run of init with `cluster.yaml` and `flags`.
    pub fn dry_run(&self, flags: &str) -> Outcome {
        self.run(&format!("init --dry-run --config cluster.yaml {flags}"))
    }

    fn run_with(&self, line: &str, input: Stdio) -> Outcome {
        let output = Command::new(env!("CARGO_BIN_EXE_kubestrap"))
            .args(line.split_whitespace())
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", self.path(""))
            .env("TMPDIR", self.path(""))
            .env("KUBEADM_INIT_DRYRUN_DIR", self.path("dry-run"))
            .envs(self.variables.iter().copied())
            .stdin(input)
            .output()
            .unwrap();
        Outcome {
            line: line.to_owned(),
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

pub struct Outcome {
    line: String,
    status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        let holds = self.status == Some(status);
        self.check(holds, &format!("exit with {status}"))
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let holds = self.stdout.contains(text);
        self.check(holds, &format!("print {text:?} on standard output"))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = self.stderr.contains(text);
        self.check(holds, &format!("say {text:?} on standard error"))
    }

    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        let holds = !self.stdout.contains(text) && !self.stderr.contains(text);
        self.check(holds, &format!("not show {text:?}"))
    }

    /// The objects on standard output, without the prose around them.
    pub fn objects(&self) -> Vec<Value> {
        let text = format!("\n{}", self.stdout);
        let documents = text.split("\n---\n").skip(1);
        documents.map(|text| yaml(text.split("\n\nThe dry run").next().unwrap())).collect()
    }

    pub fn object(&self, kind: &str, name: &str) -> Option<Value> {
        let is_wanted = |it: &Value| it["kind"] == kind && it["metadata"]["name"] == name;
        self.objects().into_iter().rfind(is_wanted)
    }

    /// The document under `key` of a ConfigMap.
    #[track_caller]
    pub fn stored(&self, config_map: &str, key: &str) -> Value {
        let object = self.object("ConfigMap", config_map).expect(config_map);
        yaml(object["data"][key].as_str().expect(key))
    }

    pub fn stored_cluster(&self) -> Value {
        self.stored("kubeadm-config", "ClusterConfiguration")
    }

    pub fn stored_addons(&self) -> Vec<String> {
        let list = self.stored("kubeadm-config", "addons");
        let addons = list["addons"].as_array().unwrap().iter();
        addons.map(|addon| addon["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The names of the Deployments and DaemonSets.
    pub fn workloads(&self) -> Vec<String> {
        let workloads = self.objects().into_iter().filter(|it| it["apiVersion"] == "apps/v1");
        workloads.map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn check(self, holds: bool, wish: &str) -> Self {
        let Self { line, status, stdout, stderr } = &self;
        assert!(holds, "`kubestrap {line}` should {wish}\n{status:?}\n{stdout}\n{stderr}");
        self
    }
}

#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn documents(text: &str) -> Vec<Value> {
    serde_yaml::Deserializer::from_str(text).map(|it| Value::deserialize(it).unwrap()).collect()
}
