//! Checks that share clusters, so one that destroys its cluster comes last in its list.
//!
//! `LAB_CHECK=name,name` runs only the checks whose names contain one of these, each on a new cluster.

pub mod cluster;
mod runner;
pub mod steps;

pub use cluster::Shape;
pub(super) use runner::checks;
pub use runner::run;
