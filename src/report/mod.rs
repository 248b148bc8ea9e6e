//! What a run says and hides: events, errors, redaction and differences.

pub mod changes;
pub mod difference;
pub mod error;
pub mod events;
pub mod interrupt;
pub mod output_type;
pub mod redaction;
pub mod result;
pub mod table;
pub mod text;
