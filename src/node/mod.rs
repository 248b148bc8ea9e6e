//! This machine as a member of a cluster: who its files say it is, and its Node object.

mod drain;
mod identity;
pub mod record;
mod registration;

pub use drain::{drain, is_lost, tenants};
pub use identity::{
    admin_kubeconfig, api_endpoint, cri_socket, endpoint_in, has_joined, is_control_plane,
    is_in_use, name, name_in, own_name, version,
};
pub use registration::{
    await_registration, internal_addresses, is_marked, is_ready, is_this_machine,
    mark_control_plane, whereabouts,
};
