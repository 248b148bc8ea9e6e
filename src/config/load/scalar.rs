//! Reading a single value as its field's type.

use std::fmt::Display;
use std::net::IpAddr;
use std::str::FromStr;

use serde_json::Value;

use crate::config::release::Version;
use crate::config::yaml::{self, Node};
use crate::config::{
    CaPin, CertificateKey, CriSocket, Duration, Endpoint, Subnets, Token, VersionRequest, nearest,
};

/// Quotes make no difference here.
pub fn read(node: &Node, expected: &str, schema: &Value) -> Result<Value, String> {
    let format = schema["format"].as_str().unwrap_or_default();
    if let ("subnets", Some(ranges)) = (format, node.items()) {
        let ranges: Vec<_> = ranges.iter().map(|range| range.text().unwrap_or_default()).collect();
        return formatted(&ranges.join(","), format);
    }
    let text = node.text().ok_or_else(|| {
        format!("expected a single value, found {}; quote it if it is meant as text", node.shape())
    })?;
    match expected {
        "boolean" => yaml::resolve(text)
            .filter(Value::is_boolean)
            .ok_or_else(|| "expected `true` or `false`".to_owned()),
        "integer" => {
            let least = schema["minimum"].as_i64().unwrap_or(0);
            let most = schema["maximum"].as_i64().unwrap_or(i32::MAX.into());
            let number = yaml::resolve(text)
                .filter(|number| number.as_i64().is_some_and(|n| (least..=most).contains(&n)));
            number.ok_or_else(|| format!("expected a whole number from {least} to {most}"))
        }
        _ => match schema["enum"].as_array() {
            Some(choices) => chosen(text, choices),
            None => formatted(text, format),
        },
    }
}

/// As the kubelet and kube-proxy read it, to whom `5` and `"5"` differ.
pub fn read_strictly(node: &Node, expected: &str, schema: &Value) -> Result<Value, String> {
    let value = node.to_json();
    let may_be_number = expected == "number" || schema["type"].is_array();
    match (expected, &value) {
        (_, Value::Number(_)) if may_be_number => Ok(value),
        ("number", _) => Err("expected a number without quotes".to_owned()),
        ("boolean" | "integer", Value::String(_)) => {
            read(node, expected, schema)?;
            Err("take the quotes away, which make text of this value".to_owned())
        }
        ("string", Value::Bool(_) | Value::Number(_)) => Err(match schema["format"].as_str() {
            Some("component-duration") => {
                "expected a duration with its unit, such as 30s".to_owned()
            }
            _ => "expected text; put the value in quotes".to_owned(),
        }),
        _ => read(node, expected, schema),
    }
}

fn chosen(text: &str, choices: &[Value]) -> Result<Value, String> {
    if choices.iter().any(|choice| choice == text) {
        return Ok(text.into());
    }
    let choices: Vec<_> =
        choices.iter().filter_map(Value::as_str).filter(|choice| !choice.is_empty()).collect();
    let advice =
        nearest(text, choices.iter().copied()).map(|meant| format!("; did you mean `{meant}`?"));
    Err(format!("{text:?} is not one of {}{}", choices.join(", "), advice.unwrap_or_default()))
}

fn formatted(text: &str, format: &str) -> Result<Value, String> {
    fn check<T: FromStr<Err: Display>>(text: &str) -> Result<(), String> {
        text.parse::<T>().map(drop).map_err(|error| error.to_string())
    }
    // A value read from a file by a template often brings its line break along.
    let trimmed = text.trim();
    match format {
        "bootstrap-token" => check::<Token>(trimmed),
        "ca-pin" => check::<CaPin>(trimmed),
        "certificate-key" => check::<CertificateKey>(trimmed),
        "component-duration" => match trimmed.trim_start_matches('-').parse::<Duration>() {
            Ok(_) if !trimmed.contains('d') => Ok(()),
            _ => Err(format!(
                "{text:?} is not a duration such as 30s or 1h30m; the largest unit is h"
            )),
        },
        "cri-socket" => check::<CriSocket>(trimmed),
        "date-time" => check::<jiff::Timestamp>(trimmed)
            .map_err(|_| format!("{text:?} is not a time such as 2030-01-31T12:00:00Z")),
        "endpoint" => check::<Endpoint>(trimmed),
        "exact-version" => check::<Version>(trimmed),
        "go-duration" => check::<Duration>(trimmed),
        "age-recipient" => check::<crate::config::Recipient>(trimmed),
        "image" => check::<crate::config::ImageName>(trimmed),
        "ip" => check::<IpAddr>(trimmed).map_err(|_| format!("{text:?} is not an IP address")),
        "kubernetes-version" => check::<VersionRequest>(trimmed),
        "quantity" => match is_quantity(trimmed) {
            true => Ok(()),
            false => Err(format!("{text:?} is not a quantity such as 500m or 2Gi")),
        },
        "subnets" => check::<Subnets>(trimmed),
        _ => return Ok(text.into()),
    }
    .map(|()| trimmed.into())
}

fn is_quantity(text: &str) -> bool {
    let units = "Ki Mi Gi Ti Pi Ei n u m k M G T P E".split(' ');
    let number = units.filter_map(|unit| text.strip_suffix(unit)).next().unwrap_or(text);
    number.parse::<f64>().is_ok_and(f64::is_finite)
}
