//! Schemas of the k8s-openapi types that the configuration embeds.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::json;

pub fn taints(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": ["array", "null"],
        "items": {
            "type": "object",
            "required": ["key", "effect"],
            "properties": {
                "key": {"type": "string"},
                "value": {"type": "string"},
                "effect": {"type": "string", "enum": ["NoSchedule", "PreferNoSchedule", "NoExecute"]},
                "timeAdded": {"type": "string", "format": "date-time"}
            }
        }
    })
}

pub fn env_vars(_: &mut SchemaGenerator) -> Schema {
    let text = json!({"type": "string"});
    let key_of_object = json!({
        "type": "object",
        "required": ["name", "key"],
        "properties": {"name": text, "key": text, "optional": {"type": "boolean"}}
    });
    json_schema!({
        "type": "array",
        "items": {
            "type": "object",
            "required": ["name"],
            "properties": {
                "name": text,
                "value": text,
                "valueFrom": {
                    "type": "object",
                    "properties": {
                        "configMapKeyRef": key_of_object,
                        "secretKeyRef": key_of_object,
                        "fieldRef": {
                            "type": "object",
                            "required": ["fieldPath"],
                            "properties": {"apiVersion": text, "fieldPath": text}
                        },
                        "resourceFieldRef": {
                            "type": "object",
                            "required": ["resource"],
                            "properties": {"containerName": text, "resource": text, "divisor": text}
                        }
                    }
                }
            }
        }
    })
}
