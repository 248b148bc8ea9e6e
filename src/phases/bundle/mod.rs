//! `bundle`: making one, and giving a host what is in it.

pub mod create;
pub mod import;
pub mod list;
pub mod needs;
pub mod on_host;
