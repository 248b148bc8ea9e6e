//! This machine as a member of a cluster: who its files say it is, and its Node object.

mod addresses;
mod boot;
mod claim;
mod drain;
pub mod encryption;
mod identity;
mod own_address;
pub mod record;
mod registration;

pub use addresses::{NodeAddresses, with_node_ip};
pub use boot::{enable_units, units};
pub use claim::{claim, claim_on};
pub use drain::{Cordon, Losses, drain, is_lost, refuse_losses, set_cordon};
pub use identity::{
    admin_kubeconfig, api_endpoint, cri_socket, endpoint_in, has_joined, is_control_plane,
    is_in_use, name, name_in, own_name, version,
};
pub use own_address::{require_address_of_etcd, require_address_of_kubelet};
pub use registration::{
    await_registration, control_plane_taints, internal_addresses, is_marked, is_ready,
    is_this_machine, mark_control_plane, whereabouts,
};
