//! Scenarios on real hosts, one file for each subject. See docs/testing.md.

mod harness;

mod addon_life_cycle;
mod addons;
mod bring_up;
mod differential;
mod doctor;
mod high_availability;
mod kubeadm;
mod lab_hosts;
mod long;
mod node_status;
mod operating;
mod procedures;
mod reconfigure;
mod reset;
mod restart;
mod restore;
mod secrets;
mod single_phases;
mod surface;
mod sweep;
mod tokens;
mod upgrade;
mod whole_cluster;
