//! `apply` under faults, and its parts on their own.

mod adoption;
mod failover;
mod interruptions;
mod refusals;
mod single_commands;
mod upgrade;
