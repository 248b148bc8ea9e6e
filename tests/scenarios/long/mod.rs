//! The scenarios that only `tests/run --all`, or a filter, selects.

mod bring_up;
mod causes;
mod charts;
mod checks;
mod defaults;
mod differential;
mod discovery;
mod external;
mod high_availability;
mod procedures;
mod reconfigure;
mod registry;
mod renewal;
mod restore;
mod results;
mod run_again;
mod safety;
mod stored;
mod sweep;
mod upgrade;
mod whole_cluster;
