//! What a PEM file says, without what is random in it.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, X509Certificate, X509Name};

pub fn describe(text: &[u8]) -> Value {
    let block = pem::parse(text).expect("PEM");
    match block.tag() {
        "CERTIFICATE" => certificate(block.contents()),
        "PUBLIC KEY" => key(&SubjectPublicKeyInfo::from_der(block.contents()).expect("a key").1),
        format => json!({"format": format}),
    }
}

fn certificate(der: &[u8]) -> Value {
    let (_, certificate) = X509Certificate::from_der(der).expect("a certificate");
    let names = certificate.subject_alternative_name().expect("at most one list of names");
    let names = names.iter().flat_map(|extension| &extension.value.general_names);
    let usage = certificate.key_usage().expect("at most one key usage");
    let extended = certificate.extended_key_usage().expect("at most one extended key usage");
    let validity = certificate.validity();
    let seconds = validity.not_after.timestamp() - validity.not_before.timestamp();
    json!({
        "subject": name(certificate.subject()),
        "issuer": name(certificate.issuer()),
        "names": names.map(ToString::to_string).collect::<BTreeSet<_>>(),
        "isCA": certificate.is_ca(),
        "usages": usage.map(|usage| usage.value.to_string()),
        "server": extended.as_ref().map(|usage| usage.value.server_auth),
        "client": extended.as_ref().map(|usage| usage.value.client_auth),
        "key": key(certificate.public_key()),
        "signature": certificate.signature_algorithm.algorithm.to_id_string(),
        "minutes": (seconds + 30) / 60,
    })
}

fn name(name: &X509Name) -> BTreeSet<String> {
    name.to_string().split(", ").map(String::from).collect()
}

/// The encoding's length tells key sizes and curves apart.
fn key(key: &SubjectPublicKeyInfo) -> Value {
    json!({"algorithm": key.algorithm.algorithm.to_id_string(), "bytes": key.raw.len()})
}
