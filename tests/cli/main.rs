//! The real binary, as an operator calls it: dry runs, offline commands, and the phases that only
//! write keys, all in scratch directories. Nothing here needs root, a kubelet or a network.

mod addons;
mod bad_input;
mod certs;
mod compatibility;
mod config;
mod defaults;
mod dry_run;
mod examples;
mod habits;
mod help;
mod json;
mod keys;
mod limits;
mod manuals;
mod migrate;
mod precedence;
mod procedures;
mod sandbox;
mod skip_phases;
mod token;
mod whole_cluster;
