//! This machine as a member of a cluster: who its files say it is, and its Node object.

mod identity;
mod registration;

pub use identity::{api_endpoint, has_joined, is_control_plane, name, name_in, version};
pub use registration::{
    await_registration, is_marked, is_ready, is_this_machine, mark_control_plane, whereabouts,
};
