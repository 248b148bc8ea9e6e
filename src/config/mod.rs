//! kubeadm's configuration API: its types, and how they are read, checked and written.
//!
//! Nothing here does I/O. Callers hand in bytes and facts about the host.

mod api;
mod decoded;
mod defaults;
#[cfg(test)]
pub mod kubeadm_fixtures;
mod load;
mod path;
mod problems;
pub mod release;
mod schema;
#[cfg(test)]
pub mod seeded;
mod spelling;
mod text_value;
mod validate;
mod values;
pub mod yaml;

pub use api::*;
pub use defaults::{defaults, init_defaults};
pub use load::{Sources, kubelet_type_errors};
pub use problems::{Loaded, Problem, Problems};
pub use schema::{is_kubelet_field, schema};
pub use spelling::nearest;
pub use values::*;

#[cfg(test)]
mod properties;
#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;
