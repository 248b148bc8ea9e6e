//! The signing requests of kubelets.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use x509_parser::prelude::{FromDer, ParsedExtension, X509CertificationRequest};

use super::certificate::alt_name;
use super::key::PrivateKey;
use super::profile::AltName;
use super::{Certificate, KubeconfigFile, bundle, ca};
use crate::config::KeyAlgorithm;

/// What a request asks to be certified.
#[derive(Clone, Debug, Default)]
pub struct RequestedNames {
    pub common_names: Vec<String>,
    pub organizations: Vec<String>,
    pub alt_names: BTreeSet<AltName>,
    /// Such as an e-mail address or a URI.
    pub has_other_names: bool,
}

impl RequestedNames {
    pub fn parse(pem: &[u8]) -> Result<Self> {
        let block = bundle::blocks(pem).into_iter().next().context("it is not PEM")?;
        // Parsers differ on where a block starts, and the signer's must find the same one.
        ensure!(
            bundle::encode(std::slice::from_ref(&block)).trim().as_bytes() == pem.trim_ascii(),
            "it is more than one plain block of PEM"
        );
        let (_, request) =
            X509CertificationRequest::from_der(block.contents()).context("it is damaged")?;
        let subject = &request.certification_request_info.subject;
        let text = |it: &x509_parser::x509::AttributeTypeAndValue<'_>| {
            it.as_str().unwrap_or("?").to_owned()
        };
        let mut names = Self {
            common_names: subject.iter_common_name().map(text).collect(),
            organizations: subject.iter_organization().map(text).collect(),
            ..Self::default()
        };
        // The signer reads every attribute of extensions, so none may go unseen here.
        names.has_other_names = request.certification_request_info.attributes().len() > 1;
        for extension in request.requested_extensions().into_iter().flatten() {
            match extension {
                ParsedExtension::SubjectAlternativeName(list) => {
                    names.has_other_names |=
                        list.general_names.iter().any(|it| alt_name(it).is_none());
                    names.alt_names.extend(list.general_names.iter().filter_map(alt_name));
                }
                ParsedExtension::ParseError { .. } => names.has_other_names = true,
                _ => {}
            }
        }
        Ok(names)
    }
}

/// A request for the node's client certificate, and its new key. Both are PEM.
pub fn kubelet_client_request(node: &str) -> Result<(String, Vec<u8>)> {
    let key = PrivateKey::generate(KeyAlgorithm::EcdsaP256)?;
    Ok((ca::request(&KubeconfigFile::Kubelet.profile(node), &key)?, key.pem().to_owned()))
}

/// A request for the same names and key as in the kubelet's `present` file, and that key. Both are PEM.
pub fn kubelet_serving_request(present: &[u8]) -> Result<(String, Vec<u8>)> {
    let (certificates, key) = (Certificate::parse_bundle(present)?, PrivateKey::parse(present)?);
    let mut blocks = bundle::blocks(present);
    blocks.retain(|it| it.tag().ends_with("PRIVATE KEY"));
    Ok((ca::request(&certificates[0].profile, &key)?, bundle::encode(&blocks).into_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_two_parsers_could_read_differently_is_refused() {
        let [own, other] = ["w1", "w2"].map(|it| kubelet_client_request(it).unwrap().0);
        assert_eq!(RequestedNames::parse(own.as_bytes()).unwrap().common_names, ["system:node:w1"]);
        for text in [format!("x{own}{other}"), format!("{own}{other}"), format!("x{own}")] {
            assert!(RequestedNames::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
