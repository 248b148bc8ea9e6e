//! A file of trusted certificates or public keys, while one of them is replaced.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The public halves of a CA or a signing key, and of the one that takes its place. Both are PEM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Succession {
    pub old: String,
    pub new: String,
}

/// The first one is taken for the one that signs, also by kubeadm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trusted {
    OldThenNew,
    NewThenOld,
    NewOnly,
}

impl Succession {
    /// Whatever else `bundle` has stays, after these.
    pub fn bundle(&self, bundle: &[u8], trusted: Trusted) -> String {
        let (old, new) = (blocks(self.old.as_bytes()), blocks(self.new.as_bytes()));
        let mut others = blocks(bundle);
        others.retain(|it| !old.contains(it) && !new.contains(it));
        encode(&match trusted {
            Trusted::OldThenNew => [old, new, others].concat(),
            Trusted::NewThenOld => [new, old, others].concat(),
            Trusted::NewOnly => [new, others].concat(),
        })
    }

    pub fn is_in(&self, bundle: &[u8], trusted: Trusted) -> bool {
        let holds = |pem: &str| blocks(pem.as_bytes()).iter().all(|it| blocks(bundle).contains(it));
        holds(&self.new) && holds(&self.old) == (trusted != Trusted::NewOnly)
    }
}

pub(super) fn blocks(bundle: &[u8]) -> Vec<pem::Pem> {
    pem::parse_many(bundle).unwrap_or_default()
}

pub(super) fn encode(blocks: &[pem::Pem]) -> String {
    let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    blocks.iter().map(|it| pem::encode_config(it, layout)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_gives_the_same_bundle_from_any_other_and_keeps_strangers() {
        let of = |letters: &str| {
            encode(&Vec::from_iter(letters.bytes().map(|it| pem::Pem::new("CERTIFICATE", [it]))))
        };
        let succession = Succession { old: of("o"), new: of("n") };
        let stages =
            [(Trusted::OldThenNew, "onx"), (Trusted::NewThenOld, "nox"), (Trusted::NewOnly, "nx")];
        for before in ["ox", "xo", "onx", "nox", "nx"] {
            for (trusted, expected) in stages {
                let bundle = succession.bundle(of(before).as_bytes(), trusted);
                assert_eq!(bundle, of(expected), "{before} {trusted:?}");
                assert!(succession.is_in(bundle.as_bytes(), trusted));
            }
        }
        assert!(!succession.is_in(of("o").as_bytes(), Trusted::OldThenNew));
        assert!(!succession.is_in(of("on").as_bytes(), Trusted::NewOnly));
    }
}
