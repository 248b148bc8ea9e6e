//! What a host needs before it can be a node: packages, kernel settings, containerd's settings and
//! a kubelet. Each part leaves alone what is right already.

pub mod containerd;
pub mod download;
pub mod kernel;
pub mod kubelet;
pub mod packages;
