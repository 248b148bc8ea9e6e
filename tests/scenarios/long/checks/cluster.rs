//! The clusters that checks share: control planes only, with the first as the endpoint.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::harness::{ClusterConfig, Host, HostSpec, Kubernetes, Lab};

pub const INIT: &str = "kubestrap init --config /root/init.yaml --upload-certs";
/// Small enough to fill in seconds.
pub const QUOTA: u64 = 32 << 20;
/// What the patch that every cluster is made with adds to the API server's manifest.
pub const PATCHED: &str = "patched: always";

#[derive(Clone, Copy)]
pub struct Shape {
    size: usize,
    kubernetes: Kubernetes,
    has_spare: bool,
    is_from_phases: bool,
    has_etcd_mount: bool,
}

impl Shape {
    pub fn of(size: usize) -> Self {
        let kubernetes = Kubernetes::V1_34;
        Self { size, kubernetes, has_spare: false, is_from_phases: false, has_etcd_mount: false }
    }

    pub fn at(self, kubernetes: Kubernetes) -> Self {
        Self { kubernetes, ..self }
    }

    /// Boots one more host, which stays blank.
    pub fn with_spare(self) -> Self {
        Self { has_spare: true, ..self }
    }

    pub fn built_from_phases(self) -> Self {
        Self { is_from_phases: true, ..self }
    }

    pub fn with_etcd_on_a_mount(self) -> Self {
        Self { has_etcd_mount: true, ..self }
    }
}

pub struct Cluster<'lab> {
    nodes: Vec<Host<'lab>>,
    spare: Option<Host<'lab>>,
    /// The command that joins a control plane.
    pub join: String,
}

impl<'lab> Cluster<'lab> {
    /// Sets up the first node. The others are blank until `join_blank_nodes`.
    pub fn create(lab: &'lab Lab, shape: Shape) -> Self {
        let nodes: Vec<_> = (0..shape.size).map(|_| boot(lab, shape.kubernetes)).collect();
        let (first, spare) = (&nodes[0], shape.has_spare.then(|| boot(lab, shape.kubernetes)));
        if shape.has_etcd_mount {
            first.sh("mount --mkdir -t tmpfs -o mode=700 tmpfs /var/lib/etcd");
        }
        let patch = format!("metadata: {{labels: {{{PATCHED}}}}}");
        first.write("/root/patches/kube-apiserver.yaml", &patch);
        let quota = json!({"name": "quota-backend-bytes", "value": QUOTA.to_string()});
        let config = ClusterConfig::new(first)
            .addons(&[])
            .init(json!({"patches": {"directory": "/root/patches"}}))
            .cluster(json!({
                "encryptionAlgorithm": "ECDSA-P256",
                "etcd": {"local": {"extraArgs": [quota]}},
            }));
        config.write_to(first);
        let join = match shape.is_from_phases {
            true => init_by_phases(first),
            false => first.run(INIT).succeeds().control_plane_join(),
        };
        Self { nodes, spare, join }
    }

    /// Also brings back a node that the check before has reset.
    pub fn join_blank_nodes(&self) {
        for node in &self.nodes[1..] {
            if !node.exists("/etc/kubernetes/kubelet.conf") {
                node.sh(&self.join);
            }
        }
    }

    pub fn nodes<const N: usize>(&self) -> &[Host<'lab>; N] {
        self.nodes[..].try_into().expect("a cluster of this size")
    }

    pub fn spare(&self) -> &Host<'lab> {
        self.spare.as_ref().expect("a shape with a spare")
    }

    pub fn first(&self) -> &Host<'lab> {
        &self.nodes[0]
    }

    pub fn power_off(&self) {
        self.nodes.iter().chain(&self.spare).for_each(Host::power_off);
    }

    pub fn destroy(self) {
        self.nodes.into_iter().chain(self.spare).for_each(Host::destroy);
    }
}

fn boot(lab: &Lab, kubernetes: Kubernetes) -> Host<'_> {
    static BOOTED: AtomicUsize = AtomicUsize::new(0);
    let number = 10 + (BOOTED.fetch_add(1, Ordering::Relaxed) % 90) as u8;
    lab.host(HostSpec::new(&format!("cp{number}"), number).kubernetes(kubernetes))
}

fn init_by_phases(host: &Host) -> String {
    host.init_by_phases();
    let key = host.sh("kubestrap init phase upload-certs --upload-certs | tail -1");
    host.sh(&format!("kubestrap token create --print-join-command --certificate-key {key}"))
}
