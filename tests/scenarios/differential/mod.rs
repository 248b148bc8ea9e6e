//! kubestrap against the real kubeadm: the same input must mean the same result, apart from what
//! docs/coming-from-kubeadm.md lists.

mod certificates;
mod compare;
mod dry_run;
mod meaning;
mod scripts;
