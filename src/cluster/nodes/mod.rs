//! Node objects: registering, claiming a name, cordoning and draining.

mod claim;
mod drain;
mod inventory;
mod marks;
pub(super) mod registration;

pub use claim::{claim, claim_on};
pub use drain::{Cordon, Losses, cordon_owner, drain, refuse_losses, uncordon};
pub use inventory::inventory;
pub use marks::{LiveMarks, Marks, parse_label, parse_taint, taints_of};
pub use registration::{
    await_lease_renewal, await_registration, control_plane_taints, internal_addresses, is_lost,
    is_marked, is_ready, is_this_machine, mark_control_plane, ready_condition, whereabouts,
};
