//! What this node can tell without the API.

use anyhow::Result;

use super::Context;
use crate::health::{ComponentWatch, KubeletWatch, REMOVED_FROM_ETCD};
use crate::host::paths;
use crate::preflight::Checks;
use crate::static_pods::{self, Component};
use crate::workflow::{Operation, Record};
use crate::{kubelet, node};

pub async fn host(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let record = Record::load(host)?;
    // Only a whole init notes that it has stored the configuration. Single phases have no last one.
    let is_made_of_phases = !record.configuration_is_stored && context.input.cluster.is_ok();
    let unfinished = record.unfinished.filter(|it| !(*it == Operation::Init && is_made_of_phases));
    if let Some(operation) = record.half_done().or(unfinished) {
        let command = operation.command();
        match host.is_locked(paths::LOCK.as_ref()) {
            true => context.warns(
                "Unfinished",
                format!("`{command}` is at work on this node"),
                "let it finish, and run `kubestrap doctor` again",
            ),
            false => context.fails(
                "Unfinished",
                format!("`{command}` has not finished on this node"),
                format!("run `kubestrap {command}` again, with the arguments that it had"),
            ),
        }
    }
    let document = kubelet::live_document(host)?;
    let findings = Checks::new(host, &[])
        .in_use(&config.init.node_registration, &config.cluster, &document)
        .await;
    findings.into_iter().for_each(|finding| context.adopt(finding));
    if let Some(fault) = KubeletWatch::new(host).fault().await? {
        context.fails("Kubelet", fault, "mend any cause that `journalctl -u kubelet` shows, and run `systemctl restart kubelet`");
    }
    Ok(())
}

pub async fn components(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let api_server = static_pods::read(host, Component::ApiServer)?;
    for component in Component::ALL.into_iter().filter(|it| !host.exists(it.manifest_path())) {
        let phase = match component {
            Component::Etcd if !api_server.as_ref().is_some_and(static_pods::uses_local_etcd) => {
                continue;
            }
            Component::Etcd => "etcd local".to_owned(),
            other => format!("control-plane {}", other.name().trim_start_matches("kube-")),
        };
        context.fails(
            "Component",
            format!("{} is missing", component.manifest_path().display()),
            format!("put it back, or run `kubestrap init phase {phase}`"),
        );
    }
    // The phase before has reported a runtime that is away.
    let socket = &config.init.node_registration.cri_socket;
    if host.runtime(socket).await.is_err() {
        return Ok(());
    }
    for (component, fault) in
        ComponentWatch::new(host, socket, &Component::ALL, &node::admin_kubeconfig(host)?)
            .await?
            .faults()
            .await
    {
        if fault.contains(REMOVED_FROM_ETCD) {
            context.fails("Removed", "this node's member was removed from etcd", "run `kubestrap reset --force`, which ends the other findings too; then join again if you like");
            return Ok(());
        }
        let step = format!(
            "mend any other finding, or correct {}; `tail /var/log/pods/kube-system_{component}-*/*/*.log` shows its log",
            component.manifest_path().display()
        );
        context.fails("Component", format!("{component} {fault}"), step);
    }
    Ok(())
}
