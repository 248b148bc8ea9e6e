//! The ordered phases of each command.

pub mod reset;
