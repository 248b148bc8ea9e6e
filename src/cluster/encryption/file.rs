//! This node's encryption configuration.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::document;
use super::keys::{self, Keys};
use crate::components::component_config;
use crate::components::static_pods::{self, ENCRYPTION_FLAG};
use crate::config::{ClusterConfiguration, yaml};
use crate::io::host::{FileMode, Host};
use crate::report::error::{Code, Failure};

/// For a cluster that has no data yet.
pub fn create_first_key(host: &Host, cluster: &ClusterConfiguration) -> Result<()> {
    let file = cluster.encryption_file();
    if host.exists(&file) {
        host.events().step(format!("kept {}", file.display()));
        return Ok(());
    }
    let has_data = cluster.etcd.local().is_some_and(|it| crate::etcd::has_data(host, &it.data_dir));
    if has_data || crate::node::has_joined(host) {
        let message = format!(
            "{} is missing, and a new key could not read the cluster's Secrets",
            file.display()
        );
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step("copy it from another control-plane node or an archive")
        );
    }
    let key = (document::new_key_name(), document::new_secret()?);
    let configuration =
        document::with_key(&Value::Null, (&key.0, &key.1), document::KeyUse::Alone)?;
    host.write(&file, yaml::to_string(&configuration)?, FileMode::Private)?;
    host.events().step(format!("created {}", file.display()));
    Ok(())
}

pub fn keys_of(host: &Host, manifest: &Value) -> Result<Keys> {
    Ok(Keys::of(&document_of(host, manifest)?))
}

/// The configuration that the API server of this manifest reads. Null if it has none.
pub fn document_of(host: &Host, manifest: &Value) -> Result<Value> {
    let Some(flag) = static_pods::flag_value(manifest, ENCRYPTION_FLAG).filter(|it| !it.is_empty())
    else {
        return Ok(Value::Null);
    };
    let read = || {
        let path =
            static_pods::encryption_config(manifest).context("no volume from the host holds it")?;
        let text = String::from_utf8(host.require(&path)?)?;
        let document = component_config::parse(&path.display().to_string(), &text)?.into();
        keys::check_secrets(&document)?;
        Ok(document)
    };
    let unusable = |error: anyhow::Error| {
        Failure::new(
            Code::Preflight,
            format!("cannot use the API server's --{ENCRYPTION_FLAG}={flag}: {error:#}"),
        )
        .next_step("correct the file, or copy it from another control-plane node or an archive")
    };
    Ok(read().map_err(unusable)?)
}
