//! The name of a container image.

use std::fmt;
use std::str::FromStr;

use oci_client::Reference;

use super::{InvalidValue, invalid, stored_as_text};

/// It is written as a container runtime looks it up: with its registry, and with a digest or else a tag.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageName(Reference);

impl ImageName {
    pub fn reference(&self) -> &Reference {
        &self.0
    }
}

impl FromStr for ImageName {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let reference: Reference =
            text.parse().map_err(|error| invalid!("{text:?} is no image's name: {error}"))?;
        Ok(Self(match reference.digest() {
            Some(digest) => reference.clone_with_digest(digest.to_owned()),
            None => reference,
        }))
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.whole())
    }
}

stored_as_text!(ImageName, to_string, {"type": "string", "format": "image"});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_completed_as_a_runtime_completes_it() {
        let digest = format!("sha256:{}", "0".repeat(64));
        for (typed, whole) in [
            ("nginx", "docker.io/library/nginx:latest".to_owned()),
            ("flannel/flannel:v1", "docker.io/flannel/flannel:v1".to_owned()),
            ("localhost:5000/pause:3.10", "localhost:5000/pause:3.10".to_owned()),
            (
                &format!("quay.io/cilium/cilium:v1@{digest}"),
                format!("quay.io/cilium/cilium@{digest}"),
            ),
        ] {
            assert_eq!(typed.parse::<ImageName>().unwrap().to_string(), whole);
        }
        assert!("no image".parse::<ImageName>().is_err());
    }
}
