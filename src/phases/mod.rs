//! The ordered phases of each command.

pub mod init;
pub mod join;
pub mod reset;
mod stage;

pub use stage::Stage;
