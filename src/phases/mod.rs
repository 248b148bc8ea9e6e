//! The ordered phases of each command.

pub mod abandon;
pub mod doctor;
pub mod init;
pub mod join;
pub mod maintenance;
mod manifest;
pub mod reconfigure;
pub mod remove_node;
pub mod renew;
pub mod reset;
pub mod restart;
pub mod restore;
pub mod snapshot;
mod stage;
pub mod upgrade;

pub use stage::Stage;
