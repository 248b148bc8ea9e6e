//! Node objects: registering, claiming a name, cordoning and draining.

mod claim;
mod drain;
pub(super) mod registration;

pub use claim::{claim, claim_on};
pub use drain::{Cordon, Losses, drain, is_lost, refuse_losses, set_cordon};
pub use registration::{
    await_registration, control_plane_taints, internal_addresses, is_marked, is_ready,
    is_this_machine, mark_control_plane, whereabouts,
};
