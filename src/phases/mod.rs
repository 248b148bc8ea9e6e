//! The ordered phases of each command.

pub mod abandon;
pub mod addon_list;
pub mod approve_kubelets;
pub mod bundle;
pub mod certificate_expiry;
pub mod doctor;
pub mod images;
pub mod init;
pub mod join;
pub mod kubeconfig;
pub mod label;
pub mod lease;
pub mod maintenance;
mod manifest;
pub mod node_status;
pub mod operation;
pub mod prepare;
pub mod reconfigure;
pub mod remove_node;
pub mod renew;
pub mod reset;
pub mod restart;
pub mod restore;
pub mod secrets_status;
pub mod set_address;
mod setup;
pub mod signing_requests;
pub mod snapshot;
pub mod token;
pub mod upgrade;
pub mod validate;

pub use setup::Setup;
