//! Scenarios on real hosts, one file for each subject. See docs/testing.md.

mod harness;

mod lab_hosts;
