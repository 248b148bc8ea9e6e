//! Scenarios on real hosts, one file for each subject. See docs/testing.md.

mod harness;

mod addons;
mod bring_up;
mod causes;
mod differential;
mod discovery;
mod doctor;
mod external;
mod high_availability;
mod kubeadm;
mod lab_hosts;
mod reconfigure;
mod renewal;
mod reset;
mod restore;
mod run_again;
mod secrets;
mod single_phases;
mod surface;
mod sweep;
mod tokens;
mod upgrade;
