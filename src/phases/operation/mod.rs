//! `operation`: the commands for one node that a staged operation is made of.
//!
//! `begin` stores it, `run` does a node's part in its stage, and `advance` ends that stage. Each
//! procedure has a file here, with what it checks at the start and what it does in each stage.

pub mod begin;
mod encryption;
mod endpoint;
mod local_node;
pub mod progress;
mod rotation;
pub mod run;
