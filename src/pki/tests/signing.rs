//! What rcgen gets wrong or leaves unchecked, and the key formats it has to read.

use anyhow::Result;
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa};
use x509_parser::prelude::{ParsedExtension, parse_x509_certificate};

use super::*;
use crate::pki::ca::Ca;
use crate::pki::profile::{Profile, Usage};
use crate::pki::{Authority, KeyPool};

fn load(pem: String, key: PrivateKey) -> Result<Ca> {
    Ca::new("ca.crt".into(), pem.into(), Some(key), Timestamp::now())
}

fn ca_pem(key: &PrivateKey, made: Timestamp) -> String {
    Ca::self_signed(&Authority::Cluster.profile(), key, made, DAY).unwrap()
}

fn new_ca(key: PrivateKey) -> Ca {
    load(ca_pem(&key, Timestamp::now()), key).unwrap()
}

fn issue(ca: &Ca, key: &PrivateKey) -> Result<String> {
    ca.issue(&Profile::client("me", None), key, Timestamp::now(), DAY)
}

fn encode(label: &str, der: &[u8]) -> String {
    pem::encode(&pem::Pem::new(label, der))
}

#[tokio::test]
async fn every_algorithm_signs_with_a_key_of_its_size() {
    for (algorithm, bits) in [
        (KeyAlgorithm::Rsa2048, 2048),
        (KeyAlgorithm::Rsa3072, 3072),
        (KeyAlgorithm::Rsa4096, 4096),
        (KeyAlgorithm::EcdsaP256, 256),
        (KeyAlgorithm::EcdsaP384, 384),
    ] {
        let ca = new_ca(KeyPool::new(algorithm).take().await.unwrap());
        let own = first(&ca.pem);
        let (_, parsed) = parse_x509_certificate(own.der()).unwrap();
        assert_eq!(parsed.public_key().parsed().unwrap().key_size(), bits);
        assert!(first(issue(&ca, &new_key()).unwrap()).is_signed_by(&own));
    }
}

#[tokio::test]
async fn the_pool_gives_distinct_keys_even_beyond_those_prepared() {
    let pool = KeyPool::new(KeyAlgorithm::EcdsaP256);
    pool.prepare(3);
    let keys = futures::future::try_join_all((0..6).map(|_| pool.take())).await.unwrap();
    assert_eq!(keys.iter().map(PrivateKey::pem).collect::<std::collections::HashSet<_>>().len(), 6);
}

#[test]
fn keys_as_kubeadm_writes_them_sign_and_keep_their_text() {
    let pkcs8 = PrivateKey::generate(KeyAlgorithm::Rsa2048).unwrap().pair().serialize_der();
    let (_, wrapper) = x509_parser::der_parser::parse_der(&pkcs8).unwrap();
    let pkcs1 = encode("RSA PRIVATE KEY", wrapper.as_sequence().unwrap()[2].as_slice().unwrap());
    let curve = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
    let sec1 = encode("EC PRIVATE KEY", curve.private_key().as_der().unwrap().as_ref());
    // openssl puts the curve's name first.
    let with_parameters =
        encode("EC PARAMETERS", b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07") + &sec1;
    for text in [pkcs1, sec1, with_parameters] {
        let key = PrivateKey::parse(text.as_bytes()).unwrap();
        assert_eq!(key.pem(), text.as_bytes());
        let ca = new_ca(key);
        assert!(first(issue(&ca, &new_key()).unwrap()).is_signed_by(&first(&ca.pem)));
    }
}

#[test]
fn a_certificate_reads_back_as_its_profile_and_is_backdated() {
    let mut profile = Profile::new("me", &[Usage::Server, Usage::Client]);
    profile.organizations.push("us".to_owned());
    let profile = profile.named(["*.Example.test", "192.0.2.1", "2001:db8::1"]);
    let now = "2030-01-01T12:00:00Z".parse().unwrap();
    let issued = first(new_ca(new_key()).issue(&profile, &new_key(), now, DAY).unwrap());
    assert_eq!(issued.profile, profile);
    assert_eq!(issued.not_before.to_string(), "2030-01-01T11:55:00Z");
    assert_eq!(issued.not_after.to_string(), "2030-01-02T12:00:00Z");
    assert!(!issued.is_ca);
}

#[test]
fn certificates_for_one_key_have_new_serials_and_name_the_signing_key() {
    let (ca, key) = (new_ca(new_key()), new_key());
    let issued = [(); 2].map(|()| first(issue(&ca, &key).unwrap()));
    let [one, other] = issued.each_ref().map(|each| parse_x509_certificate(each.der()).unwrap().1);
    assert_ne!(one.raw_serial(), other.raw_serial());
    let mut extensions = one.extensions().iter().map(|extension| extension.parsed_extension());
    assert!(extensions.any(|parsed| matches!(parsed, ParsedExtension::AuthorityKeyIdentifier(_))));
}

#[test]
fn a_ca_needs_its_flag_its_own_key_and_a_clock_within_its_validity() {
    let key = new_key();
    assert_fails(load(issue(&new_ca(new_key()), &key).unwrap(), key), "ca.crt is not a CA");
    let of_another_key = ca_pem(&new_key(), Timestamp::now());
    assert_fails(load(of_another_key, new_key()), "ca.key is not the key of ca.crt");
    for days in [-2, 2] {
        let key = new_key();
        assert_fails(load(ca_pem(&key, days_from_now(days)), key), "clock");
    }
}

#[test]
fn a_name_that_rcgen_would_shorten_is_refused() {
    let (key, mut parameters) = (new_key(), CertificateParams::default());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::OrganizationalUnitName, "one");
    parameters.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 11]), "two");
    let ca = load(parameters.self_signed(key.pair()).unwrap().pem(), key).unwrap();
    assert_fails(issue(&ca, &new_key()), "repeats an attribute");
}

#[test]
fn every_organization_is_kept() {
    let organizations = (0..128).map(|index| format!("group-{index}")).collect();
    let profile = Profile { organizations, ..Profile::client("me", None) };
    let issued = new_ca(new_key()).issue(&profile, &new_key(), Timestamp::now(), DAY);
    assert_eq!(first(issued.unwrap()).profile, profile);
}

#[tokio::test]
async fn keys_prepared_on_a_wrong_guess_are_not_used() {
    let pool = KeyPool::new(KeyAlgorithm::EcdsaP256);
    pool.prepare(2);
    let key = pool.settle_on(KeyAlgorithm::EcdsaP384).take().await.unwrap();
    assert_eq!(key.pair().algorithm(), &rcgen::PKCS_ECDSA_P384_SHA384);
}
