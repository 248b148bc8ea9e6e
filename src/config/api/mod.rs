//! The documents of `kubeadm.k8s.io/v1beta4`, with every default filled in.
//!
//! The loader is driven by these types' JSON Schema, so a field added here is read, checked
//! and suggested with no further code. Doc comments on fields become the schema's descriptions.

mod cluster;
mod derived;
mod document;
mod init;
mod inventory;
mod join;
mod kubernetes_types;
mod node;
mod reset;
mod upgrade;

pub use cluster::*;
pub use document::*;
pub use init::*;
pub use inventory::*;
pub use join::*;
pub use node::*;
pub use reset::*;
pub use upgrade::*;

/// What Go's `omitempty` leaves out.
fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
