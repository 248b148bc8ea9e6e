//! The JSON Schema of each kind, for the loader and for editors.

mod components;

use std::sync::LazyLock;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{
    ClusterConfiguration, InitConfiguration, Inventory, JoinConfiguration, Kind,
    ResetConfiguration, UpgradeConfiguration,
};

/// The fields of `kind` other than `apiVersion` and `kind`, with no references.
pub(super) fn of(kind: Kind) -> &'static Value {
    static SCHEMAS: LazyLock<[Value; Kind::ALL.len()]> = LazyLock::new(|| {
        Kind::ALL.map(|kind| match kind {
            Kind::Init => derived::<InitConfiguration>(),
            Kind::Cluster => derived::<ClusterConfiguration>(),
            Kind::Join => derived::<JoinConfiguration>(),
            Kind::Reset => derived::<ResetConfiguration>(),
            Kind::Upgrade => derived::<UpgradeConfiguration>(),
            Kind::Inventory => derived::<Inventory>(),
            Kind::Kubelet => components::kubelet(),
            Kind::KubeProxy => components::kube_proxy(),
        })
    });
    &SCHEMAS[kind as usize]
}

pub fn is_kubelet_field(name: &str) -> bool {
    ["apiVersion", "kind"].contains(&name) || of(Kind::Kubelet)["properties"].get(name).is_some()
}

fn derived<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().subschema_for::<T>().to_value()
}

/// A schema that any one document of a v1beta4 configuration file satisfies.
pub fn schema() -> Value {
    let by_kind = Kind::ALL.map(|kind| {
        let mut fields = of(kind).clone();
        if !kind.is_component() {
            refuse_unknown_fields(&mut fields);
        }
        fields["properties"]["apiVersion"] = json!({"const": kind.api_version()});
        fields["properties"]["kind"] = json!({"const": kind.name()});
        json!({"if": {"properties": {"kind": {"const": kind.name()}}, "required": ["kind"]}, "then": fields})
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "kubestrap configuration",
        "type": "object",
        "required": ["apiVersion", "kind"],
        "properties": {"kind": {"enum": Kind::ALL.map(Kind::name)}},
        "allOf": by_kind
    })
}

fn refuse_unknown_fields(schema: &mut Value) {
    if let Some(items) = schema.get_mut("items") {
        refuse_unknown_fields(items);
    }
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(refuse_unknown_fields);
        schema["additionalProperties"] = false.into();
    }
}
