//! The ordered phases of each command.

pub mod init;
pub mod join;
pub mod reset;
mod rollout;
mod stage;
pub mod upgrade;

pub use rollout::Rollout;
pub use stage::Stage;
