//! The detached JWS with which a token vouches for cluster-info.

use aws_lc_rs::{constant_time, hmac};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::config::Token;

/// kubeadm compares whole signatures, so the header's spacing and order are fixed.
pub fn sign(token: &Token, content: &str) -> String {
    let header = format!(r#"{{"alg":"HS256","kid":"{}"}}"#, token.id());
    let header = BASE64_URL_SAFE_NO_PAD.encode(header);
    let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(content));
    let key = hmac::Key::new(hmac::HMAC_SHA256, token.secret().as_bytes());
    format!("{header}..{}", BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&key, signed.as_bytes())))
}

pub fn verifies(token: &Token, content: &str, signature: &str) -> bool {
    let expected = sign(token, content);
    constant_time::verify_slices_are_equal(expected.as_bytes(), signature.as_bytes()).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_the_one_kubernetes_makes() {
        let token = "abcdef.0123456789abcdef".parse().unwrap();
        let known =
            "eyJhbGciOiJIUzI1NiIsImtpZCI6ImFiY2RlZiJ9..MxsnbCjBaYzcbNIFa06F-wuF9LX26rhMlrL4zA1511s";
        assert_eq!(sign(&token, "hello"), known);
        assert!(verifies(&token, "hello", known));
        assert!(!verifies(&token, "hello\n", known));
        assert!(!verifies(&token, "hello", ""));
    }
}
