//! What lives on this machine: its record, its identity, its health and its archives.

mod addresses;
pub mod archive;
mod boot;
pub mod bundle;
pub mod health;
mod identity;
mod own_address;
pub mod preflight;
pub mod prepare;
pub mod record;
pub mod relocation;
pub mod requested_version;
pub mod settings;
pub mod snapshot_timer;
pub mod virtual_ip;

pub use addresses::{NodeAddresses, with_node_ip};
pub use boot::{enable_units, units};
pub use identity::{
    admin_kubeconfig, api_endpoint, cri_socket, endpoint_in, has_joined, is_control_plane,
    is_in_use, name, name_in, no_control_plane, own_name, require_control_plane, version,
};
pub use own_address::{require_address_of_etcd, require_address_of_kubelet};
