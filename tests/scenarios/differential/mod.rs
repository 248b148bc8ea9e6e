//! kubestrap against the real kubeadm: the same input must mean the same result, apart from what
//! docs/coming-from-kubeadm.md lists.

mod certificates;
mod compare;
pub mod component_types;
pub mod dry_run;
mod generator;
mod meaning;
mod scripts;
