//! The comparisons with kubeadm that take long.

use crate::differential::{component_types, dry_run};
use crate::harness::Lab;

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn five_hundred_generated_configurations_agree_with_kubeadm() {
    dry_run::compare_with_kubeadm(0..500);
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_wrong_type_in_any_field_of_a_component_is_refused_by_both() {
    component_types::both_tools_name_each_field(&Lab::acquire());
}
