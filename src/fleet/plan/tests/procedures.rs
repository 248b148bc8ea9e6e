//! The staged operations that a file asks for, and the approval of kubelets.

use serde_json::json;

use super::case::{Case, usual};
use crate::cluster::operation::{Operation, Procedure, Request};

const ENCRYPT: &str = "cp1: encrypt the Secrets";

fn encrypted(mut case: Case) -> Case {
    case.file.config.cluster.encrypt_secrets = Some(true);
    case.file.config.cluster.use_managed_encryption();
    case
}

fn in_the_middle_of(case: Case, request: Request) -> Case {
    let operation = Operation::new(request, Procedure::Encryption { key: "k".to_owned() });
    case.with("cp1", json!({"operation": operation.status()}))
}

#[test]
fn a_new_endpoint_and_encryption_go_before_a_join() {
    let mut case = encrypted(usual().and("cp4"));
    case.file.config.cluster.control_plane_endpoint = "api.test:6443".parse().ok();
    case.gives(&[
        "cp4: prepare with kubelet v1.34.1",
        "cp1: encrypt the Secrets, change the endpoint on all nodes",
        "cp4: join",
    ]);
}

#[test]
fn an_unfinished_operation_goes_on_only_if_the_file_asks_for_it() {
    let stored = encrypted(usual()).cluster(|it| it.settings.use_managed_encryption());
    stored.gives(&[]);
    in_the_middle_of(stored.clone(), Request::Encrypt).gives(&[ENCRYPT]);
    in_the_middle_of(stored, Request::RotateKey).is_refused("`secrets rotate-key`");
    in_the_middle_of(usual(), Request::Encrypt).is_refused("`secrets encrypt`");
}

#[test]
fn kubelets_are_approved_only_where_the_file_has_them_ask() {
    let waiting = usual().cluster(|it| it.has_serving_requests = true);
    waiting.gives(&[]);
    for (mut case, is_due) in [(waiting, true), (usual().and("w2"), true), (usual(), false)] {
        case.file.config.kubelet.insert("serverTLSBootstrap".to_owned(), true.into());
        let lines = case.plan().lines(&case.survey);
        assert_eq!(lines.last().is_some_and(|it| it.contains("approve")), is_due, "{lines:?}");
    }
}
