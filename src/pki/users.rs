//! Kubeconfigs for people and programs outside the control plane.

use anyhow::Result;
use jiff::Timestamp;

use super::profile::Profile;
use super::{Authority, Pki};
use crate::config::Duration;
use crate::io::kube::{Credentials, Kubeconfig};

/// How a user authenticates.
pub enum Proof {
    Token(String),
    Certificate { groups: Vec<String>, validity: Duration },
}

impl Pki<'_> {
    pub async fn user_kubeconfig(
        &self,
        name: &str,
        proof: Proof,
        server: &str,
    ) -> Result<Kubeconfig> {
        let ca = self.authority(Authority::Cluster)?;
        let credentials = match proof {
            Proof::Token(token) => Credentials::Token(token),
            Proof::Certificate { groups, validity } => {
                let profile = Profile { organizations: groups, ..Profile::client(name, None) };
                let key = self.keys.take().await?;
                let certificate =
                    ca.issue(&profile, &key, Timestamp::now(), validity)?.into_bytes();
                Credentials::Certificate { certificate, key: key.pem().to_owned() }
            }
        };
        Ok(Kubeconfig::new(&self.cluster.cluster_name, server, &ca.pem, name, credentials))
    }
}
