//! The small values that configuration fields and flags hold.

mod addon;
mod chart;
mod choices;
mod cri_socket;
mod duration;
mod endpoint;
mod extra_args;
mod image_name;
mod label;
mod recipient;
mod secrets;
mod subnets;
mod version_request;

use super::text_value::{InvalidValue, invalid, stored_as_text};

pub use addon::{Addon, AddonSource, CustomAddon};
pub use chart::{ChartLocation, ChartSettings};
pub use choices::{KeyAlgorithm, PullPolicy};
pub use cri_socket::CriSocket;
pub use duration::Duration;
pub use endpoint::{Endpoint, Host as EndpointHost, is_dns_name};
pub use extra_args::{Arg, ExtraArgs};
pub use image_name::ImageName;
pub use label::label_problem;
pub use recipient::Recipient;
pub use secrets::{CaPin, CertificateKey, EXAMPLE_TOKEN, Token};
pub use subnets::Subnets;
pub use version_request::VersionRequest;

#[cfg(test)]
mod tests;
