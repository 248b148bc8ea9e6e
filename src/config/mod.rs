//! kubeadm's configuration API: its types, and how they are read, checked and written.
//!
//! Nothing here does I/O. Callers hand in bytes and facts about the host.

mod api;
mod defaults;
mod problems;
mod sources;
mod spelling;
mod values;
pub mod yaml;

pub use api::*;
pub use defaults::defaults;
pub use problems::{Loaded, Problem, Problems};
pub use sources::Sources;
pub use spelling::nearest;
pub use values::*;
