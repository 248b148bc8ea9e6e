//! The `certs` and `kubeconfig` phases.

use super::Init;
use crate::cluster::encryption;
use crate::pki::{Authority, KubeconfigFile, Leaf};
use crate::workflow::{Context, Phase};

pub fn certificates() -> Phase<Init> {
    let mut phases = Vec::new();
    for authority in Authority::ALL {
        let members =
            [authority_phase(authority)].into_iter().chain(authority.leaves().map(leaf_phase));
        phases.extend(members.map(|phase| {
            phase.unless(move |context| {
                (!authority.is_used_by(&context.input.config.cluster)).then_some("etcd is external")
            })
        }));
    }
    phases.push(Phase::new(
        "sa",
        "Make the key pair that signs service account tokens",
        async |context: &Context<Init>| context.pki().ensure_service_account_keys().await,
    ));
    let create_key = async |context: &Context<Init>| {
        encryption::create_first_key(&context.host, &context.input.config.cluster)
    };
    phases.push(
        Phase::new(
            "encryption",
            "Make the key that encrypts Secrets, with `encryptSecrets`",
            create_key,
        )
        .unless(|context| {
            (!context.input.config.cluster.has_managed_encryption())
                .then_some("`encryptSecrets` is not set")
        }),
    );
    Phase::group("certs", "Make the certificates and keys that are missing", phases)
}

pub fn kubeconfigs() -> Phase<Init> {
    let phases = KubeconfigFile::ALL.map(|file| {
        let ensure = async move |context: &Context<Init>| {
            prepare_keys(context);
            let Init { config, options, .. } = &context.input;
            let directory = &options.kubeconfig_directory;
            let local = &config.init.local_api_endpoint;
            context.pki().ensure_kubeconfig(file, directory, context.node_name(), local).await
        };
        Phase::new(file.name(), kubeconfig_about(file), ensure)
            .unless(move |context| {
                let exists = context.host.exists(context.kubeconfig_path(file));
                // Operators are advised to move super-admin.conf off the node.
                let is_settled = exists || file == KubeconfigFile::SuperAdmin;
                (context.keeps_what_exists() && is_settled).then_some("the node is already set up")
            })
            .unless(move |context| context.cannot_check(&context.kubeconfig_path(file)))
    });
    Phase::group("kubeconfig", "Make the kubeconfig files that are missing", phases.into())
}

/// Starts on every key that this run will need, so that they are made side by side.
pub fn prepare_keys(context: &Context<Init>) {
    let runs =
        |file: &KubeconfigFile| context.selection.runs(&format!("kubeconfig/{}", file.name()));
    let files: Vec<_> = KubeconfigFile::ALL.into_iter().filter(runs).collect();
    if context.selection.runs("certs") || context.selection.runs("kubeconfig") {
        context.input.keys.prepare(
            context.pki().keys_lacking(&files, &context.input.options.kubeconfig_directory),
        );
    }
}

fn authority_phase(authority: Authority) -> Phase<Init> {
    let about = match authority {
        Authority::Cluster => "Make the cluster's CA",
        Authority::FrontProxy => "Make the CA that extension API servers trust",
        Authority::Etcd => "Make etcd's CA",
    };
    Phase::new(authority.name(), about, async move |context: &Context<Init>| {
        prepare_keys(context);
        context.pki().ensure_authority(authority).await
    })
}

fn leaf_phase(leaf: Leaf) -> Phase<Init> {
    Phase::new(leaf.name(), leaf.about(), async move |context: &Context<Init>| {
        let local = &context.input.config.init.local_api_endpoint;
        context.pki().ensure_leaf(leaf, context.node_name(), local).await
    })
    .unless(move |context| {
        context
            .cannot_check(&leaf.paths(&context.input.config.cluster.certificates_dir).certificate)
    })
}

fn kubeconfig_about(file: KubeconfigFile) -> &'static str {
    match file {
        KubeconfigFile::Admin => "Make admin.conf, for administrators",
        KubeconfigFile::SuperAdmin => "Make super-admin.conf, which bypasses RBAC",
        KubeconfigFile::Kubelet => "Make kubelet.conf, for this node's kubelet",
        KubeconfigFile::ControllerManager => "Make controller-manager.conf",
        KubeconfigFile::Scheduler => "Make scheduler.conf",
    }
}
