//! The procedures that run in stages. Each stage works with the one before it, so nodes can take it one at a time.

use std::collections::BTreeMap;
use std::str::FromStr;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Endpoint;
use crate::pki::{Signer, Succession};
use crate::report::error::{Code, Failure};

/// What the operator has asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "name", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Request {
    Encrypt,
    RotateKey,
    /// `only` is empty for all that the cluster has.
    RotateCa {
        only: Vec<Signer>,
    },
    ChangeEndpoint {
        to: Endpoint,
        virtual_ip: bool,
    },
}

/// What was found and made for a request as it began. None of it is secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Procedure {
    Encryption { key: String },
    Rotation(Rotation),
    Endpoint(EndpointChange),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    pub signers: BTreeMap<Signer, Succession>,
    /// The paths of the aggregated APIs that were available.
    pub aggregated: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EndpointChange {
    pub from: Access,
    pub to: Access,
    pub installs_packages: bool,
}

/// How the cluster is reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// `controlPlaneEndpoint`, as it is written.
    pub configured: Option<Endpoint>,
    /// That with its port, or else the only API server.
    pub endpoint: Endpoint,
    pub virtual_ip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Stage {
    Keys,
    Read,
    Store,
    Write,
    Rewrite,
    Trust,
    Publish,
    Issue,
    Kubelets,
    Serving,
    Tokens,
    Drop,
    Finish,
    Clean,
    Names,
    Reach,
    Switch,
    Retire,
}

/// Where a stage has to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    #[display("one control-plane node")]
    Cluster,
    #[display("each control-plane node")]
    ControlPlanes,
    #[display("each node")]
    AllNodes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlannedStage {
    pub name: Stage,
    pub scope: Scope,
    /// In words for people.
    pub about: String,
}

impl Request {
    /// The words of the command that asks for it.
    pub fn command(&self) -> String {
        match self {
            Self::Encrypt => "secrets encrypt".to_owned(),
            Self::RotateKey => "secrets rotate-key".to_owned(),
            Self::RotateCa { .. } => {
                [vec!["certs rotate-ca".to_owned()], self.arguments()].concat().join(" ")
            }
            Self::ChangeEndpoint { to, virtual_ip } => {
                format!("endpoint change {to}{}", if *virtual_ip { " --virtual-ip" } else { "" })
            }
        }
    }

    /// What follows `operation begin`.
    pub fn words(&self) -> Vec<String> {
        let name = match self {
            Self::Encrypt => "encrypt",
            Self::RotateKey => "rotate-key",
            Self::RotateCa { .. } => "rotate-ca",
            Self::ChangeEndpoint { .. } => "change-endpoint",
        };
        [vec![name.to_owned()], self.arguments()].concat()
    }

    fn arguments(&self) -> Vec<String> {
        match self {
            Self::RotateCa { only } if !only.is_empty() => {
                vec![format!(
                    "--only={}",
                    Vec::from_iter(only.iter().map(Signer::to_string)).join(",")
                )]
            }
            Self::ChangeEndpoint { to, virtual_ip } => {
                vec![format!("--endpoint={to}"), format!("--virtual-ip={virtual_ip}")]
            }
            _ => Vec::new(),
        }
    }
}

impl FromStr for Stage {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self, Failure> {
        serde_json::from_value(name.into())
            .map_err(|_| Failure::new(Code::Usage, format!("there is no stage {name:?}; the command's plan names them, as does `operation show`")))
    }
}

impl Rotation {
    pub fn has(&self, signer: Signer) -> bool {
        self.signers.contains_key(&signer)
    }
}

impl Procedure {
    pub fn stages(&self) -> Vec<PlannedStage> {
        use Scope::{AllNodes, Cluster, ControlPlanes};
        let stages = match self {
            Self::Encryption { .. } => vec![
                (Stage::Keys, ControlPlanes, "receive the new key"),
                (Stage::Read, ControlPlanes, "restart the API server, able to read with it"),
                (Stage::Store, Cluster, "store the API server's flag"),
                (Stage::Write, ControlPlanes, "restart the API server, to write with it"),
                (Stage::Rewrite, Cluster, "rewrite every Secret, and check it in etcd"),
                (Stage::Drop, ControlPlanes, "restart the API server, with only the new key"),
                (Stage::Clean, ControlPlanes, "delete the operation's files"),
            ],
            Self::Rotation(rotation) => {
                let (ca, sa) = (rotation.has(Signer::Ca), rotation.has(Signer::Sa));
                let is_published = ca || rotation.has(Signer::FrontProxyCa);
                let trusting = if ca { AllNodes } else { ControlPlanes };
                let publishing = match ca {
                    true => "give Pods both, and restart the addons",
                    false => "give aggregated API servers both",
                };
                let all = [
                    (true, (Stage::Keys, ControlPlanes, "receive the new keys")),
                    (true, (Stage::Trust, trusting, "trust the old and the new, and restart")),
                    (is_published, (Stage::Publish, Cluster, publishing)),
                    (true, (Stage::Issue, ControlPlanes, "sign with the new, and restart")),
                    (
                        ca || sa,
                        (
                            Stage::Kubelets,
                            AllNodes,
                            "renew the kubelet's credentials and Pods' tokens",
                        ),
                    ),
                    (
                        ca,
                        (
                            Stage::Serving,
                            AllNodes,
                            "renew a serving certificate that the CA has signed",
                        ),
                    ),
                    (sa, (Stage::Tokens, Cluster, "restart the addons, with new tokens")),
                    (true, (Stage::Drop, trusting, "trust only the new, and restart")),
                    (
                        is_published,
                        (Stage::Finish, Cluster, "take the old out of the cluster's ConfigMaps"),
                    ),
                    (true, (Stage::Clean, ControlPlanes, "delete the operation's files")),
                ];
                all.into_iter()
                    .filter_map(|(is_needed, stage)| is_needed.then_some(stage))
                    .collect()
            }
            Self::Endpoint(_) => vec![
                (Stage::Names, ControlPlanes, "serve under the new name too"),
                (Stage::Reach, AllNodes, "check that the new endpoint leads to the cluster"),
                (Stage::Store, Cluster, "change the cluster's ConfigMaps, and restart kube-proxy"),
                (Stage::Switch, AllNodes, "change the kubeconfigs, and restart the kubelet"),
                (Stage::Retire, ControlPlanes, "give up the old name"),
            ],
        };
        let planned = |(name, scope, about): (_, _, &str)| PlannedStage {
            name,
            scope,
            about: about.to_owned(),
        };
        stages.into_iter().map(planned).collect()
    }

    /// What takes it back from `stage`. `None` once a node may rely on what is new.
    pub fn way_back(&self, stage: Stage) -> Option<(Self, Stage)> {
        match (self, stage) {
            (Self::Endpoint(change), Stage::Names | Stage::Reach) => {
                let back = EndpointChange {
                    from: change.to.clone(),
                    to: change.from.clone(),
                    ..change.clone()
                };
                Some((Self::Endpoint(back), Stage::Retire))
            }
            (_, Stage::Keys) => Some((self.clone(), Stage::Clean)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_holds_a_credential_renews_it_between_its_issue_and_the_drop() {
        for choice in 1..16 {
            let chosen =
                Signer::ALL.into_iter().enumerate().filter(|(bit, _)| choice >> bit & 1 == 1);
            let signers = chosen.map(|(_, it)| (it, Succession::default())).collect();
            let rotation = Rotation { signers, aggregated: Vec::new() };
            let procedure = Procedure::Rotation(rotation.clone());
            let stages = procedure.stages();
            let place = |name| stages.iter().position(|it| it.name == name);
            assert!(
                [Stage::Keys, Stage::Trust, Stage::Issue, Stage::Drop, Stage::Clean]
                    .map(|it| place(it).unwrap())
                    .is_sorted()
            );
            let reaches_workers = rotation.has(Signer::Ca) || rotation.has(Signer::Sa);
            assert_eq!(stages.iter().any(|it| it.scope == Scope::AllNodes), reaches_workers);
            assert_eq!(
                (place(Stage::Issue)..place(Stage::Drop)).contains(&place(Stage::Kubelets)),
                reaches_workers
            );
            let reversible = stages.iter().filter(|it| procedure.way_back(it.name).is_some());
            assert_eq!(Vec::from_iter(reversible.map(|it| it.name)), [Stage::Keys]);
        }
    }
}
