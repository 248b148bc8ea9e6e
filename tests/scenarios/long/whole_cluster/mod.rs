//! `apply` under faults, and its parts on their own.

mod addons;
mod adoption;
mod bundles;
mod failover;
mod interruptions;
mod refusals;
mod single_commands;
mod upgrade;
