//! Which versions run in a cluster, and which it may move to.

pub mod etcd_rules;
pub mod skew;
mod survey;

pub use survey::{Survey, SurveyedNode};
