//! Keeps docs/schemas equal to the commands' result types.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use clap::Command;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

use super::version::VersionInfo;
use crate::etcd::MemberList;
use crate::fleet::procedure::ProcedureRun;
use crate::phases::*;
use crate::report::result::ResultDocument;
use crate::workflow::CommandInput;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/schemas");

fn schemas() -> Vec<(&'static str, Schema)> {
    vec![
        ("abandon", of_workflow::<abandon::Abandon>()),
        ("addon list", of::<ResultDocument<addon_list::AddonList>>()),
        ("apply", of_workflow::<crate::fleet::apply::Apply>()),
        ("bundle create", of::<ResultDocument<bundle::list::BundleContents>>()),
        ("bundle import", of_workflow::<bundle::import::Import>()),
        ("bundle list", of::<ResultDocument<bundle::list::BundleContents>>()),
        ("bundle pin", of::<ResultDocument<bundle::on_host::HostContents>>()),
        ("bundle status", of::<ResultDocument<bundle::on_host::HostContents>>()),
        ("bundle unpin", of::<ResultDocument<bundle::on_host::HostContents>>()),
        ("certs check-expiration", of::<certificate_expiry::CertificateExpiry>()),
        ("certs renew", of_workflow::<renew::Renew>()),
        ("certs approve-kubelets", of_workflow::<approve_kubelets::ApproveKubelets>()),
        ("certs rotate-ca", of_workflow::<ProcedureRun>()),
        ("endpoint change", of_workflow::<ProcedureRun>()),
        ("node set-address", of_workflow::<set_address::SetAddress>()),
        ("operation advance", of::<ResultDocument<operation::progress::Progress>>()),
        ("operation begin", of_workflow::<operation::begin::Begin>()),
        ("operation cancel", of::<ResultDocument<operation::progress::Progress>>()),
        ("operation run", of_workflow::<operation::run::Run>()),
        ("operation share-keys", of::<ResultDocument<operation::progress::SharedKeys>>()),
        ("operation show", of::<ResultDocument<operation::progress::Progress>>()),
        ("secrets encrypt", of_workflow::<ProcedureRun>()),
        ("secrets rotate-key", of_workflow::<ProcedureRun>()),
        ("secrets status", of::<ResultDocument<secrets_status::SecretsStatus>>()),
        ("config images list", of::<images::Images>()),
        ("config validate", of::<ResultDocument<validate::Validation>>()),
        ("doctor", of_workflow::<doctor::Doctor>()),
        ("etcd members", of::<ResultDocument<MemberList>>()),
        ("etcd restore", of_workflow::<restore::Restore>()),
        ("etcd snapshot", of_workflow::<snapshot::Snapshot>()),
        ("init", of_workflow::<init::Init>()),
        ("join", of_workflow::<join::Join>()),
        ("lease hold", of_workflow::<lease::Hold>()),
        ("node drain", of_workflow::<maintenance::Maintenance>()),
        ("node label", of_workflow::<label::Label>()),
        ("node prepare", of_workflow::<prepare::Prepare>()),
        ("node remove", of_workflow::<remove_node::RemoveNode>()),
        ("node status", of::<ResultDocument<node_status::NodeStatus>>()),
        ("node uncordon", of_workflow::<maintenance::Maintenance>()),
        ("reconfigure", of_workflow::<reconfigure::Reconfigure>()),
        ("reset", of_workflow::<reset::Reset>()),
        ("restart", of_workflow::<restart::Restart>()),
        ("status", of::<ResultDocument<crate::fleet::status::ClusterStatus>>()),
        ("token list", of::<token::ListedToken>()),
        ("upgrade apply", of_workflow::<upgrade::Upgrade>()),
        ("upgrade node", of_workflow::<upgrade::Upgrade>()),
        ("upgrade plan", of::<upgrade::plan::UpgradePlan>()),
        ("version", of::<VersionInfo>()),
        ("virtual-ip check-free", of::<ResultDocument<lease::HoldResult>>()),
    ]
}

fn of<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}

fn of_workflow<Input: CommandInput>() -> Schema {
    of::<ResultDocument<Input::Result>>()
}

/// A command's phases and the certificates of `certs renew` share its schema.
fn commands_with_output(command: &Command, path: &str) -> Vec<String> {
    if ["certs renew", "operation begin"].contains(&path)
        || command.get_arguments().any(|it| it.get_id() == "output")
    {
        return vec![path.to_owned()];
    }
    let below = |it: &Command| commands_with_output(it, format!("{path} {}", it.get_name()).trim());
    command.get_subcommands().flat_map(below).collect()
}

#[test]
fn every_command_that_prints_json_has_a_schema() {
    let commands = BTreeSet::from_iter(commands_with_output(&super::root("kubestrap"), ""));
    assert_eq!(commands, schemas().into_iter().map(|(name, _)| name.to_owned()).collect());
}

#[test]
fn the_published_schemas_are_up_to_date() {
    for (command, mut schema) in schemas() {
        schema.insert("title".to_owned(), format!("kubestrap {command} -o json").into());
        let text = format!("{:#}\n", schema.as_value());
        let path = Path::new(DIRECTORY).join(format!("{}.json", command.replace(' ', "-")));
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let is_current = fs::read_to_string(&path).is_ok_and(|published| published == text);
        assert!(is_current, "{path:?} is out of date; run: UPDATE_DOCS=1 cargo test cli::schemas");
    }
}
