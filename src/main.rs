mod cluster;
mod config;
mod error;
mod events;
mod host;
mod release;
mod wait;
mod workflow;

fn main() {}
