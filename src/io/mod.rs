//! The only code with effects: on this machine, on the API server and over gRPC. A dry run is
//! decided here, so that no caller can forget it.

pub mod grpc;
pub mod helm;
pub mod host;
pub mod input;
mod interfaces;
pub mod kube;
pub mod random;
pub mod registry;
pub mod ssh;
pub mod tls;
pub mod wait;
