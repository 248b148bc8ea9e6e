//! Many hosts from one file: survey, plan, run. Every step is a documented command on one node, so
//! nothing here knows of manifests or certificates, and this machine keeps no state. Only charts are
//! installed from here, where `helm` is.

pub mod addons;
pub mod apply;
mod bundle;
mod checks;
mod file;
mod hold;
mod plan;
pub mod procedure;
mod remote;
mod result;
mod run;
mod stages;
pub mod status;
mod steps;
mod survey;
pub mod through;

pub use file::ClusterFile;
