//! Effects of the process itself.

mod interrupt;

pub use interrupt::{Deferral, Interrupt};
pub mod tls;
