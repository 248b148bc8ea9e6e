use std::net::IpAddr;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::yaml::{self, Limits};
use super::{Duration, Endpoint, Sources, Token, VersionRequest};

/// Text that YAML 1.1 would take for something else, or for syntax.
const TRICKY: &str =
    r#"on|No|y|null|~|0[0-7]{3}|[0-9]e[0-9]|1:30|0x1F|1_000|<<|[a0 :#\n\t"'\\&*!|>%@\[{é.-]{0,6}"#;

fn trees() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        TRICKY.prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<Option<bool>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(TRICKY, inner, 0..4).prop_map(|fields| json!(fields)),
        ]
    })
}

proptest! {
    #![proptest_config(crate::config::seeded::cases(128))]

    #[test]
    fn only_well_formed_tokens_parse_and_no_message_shows_the_secret(
        id in "[a-z0-9]{6}|[a-zA-Z0-9_]{5,7}",
        secret in "[a-z0-9]{16}|[a-zA-Z0-9_]{15,17}",
    ) {
        let text = format!("{id}.{secret}");
        let plain = !text.contains(|c: char| c == '_' || c.is_ascii_uppercase());
        let parsed = text.parse::<Token>();
        let shown = format!("{parsed:?}");
        prop_assert!(!shown.contains(&secret));
        let expected = (plain && id.len() == 6 && secret.len() == 16).then_some(text);
        prop_assert_eq!(parsed.ok().map(|token| token.reveal()), expected);
    }

    #[test]
    fn a_duration_is_the_sum_of_its_terms(days in 0..9999u64, mins in 0..999u64, nanos: u32) {
        let duration: Duration = format!("{days}d{mins}m{nanos}ns").parse().unwrap();
        let expected = std::time::Duration::new(days * 86_400 + mins * 60, nanos);
        prop_assert_eq!(duration.to_std(), expected);
        prop_assert_eq!(duration.to_string().parse(), Ok(duration));
    }

    #[test]
    fn an_endpoint_reads_back_from_its_text_and_its_url(address: IpAddr, port in 1..=u16::MAX) {
        let endpoint = Endpoint::new(address, port);
        prop_assert_eq!(url::Url::parse(&endpoint.url()).unwrap().port_or_known_default(), Some(port));
        prop_assert_eq!(endpoint.to_string().parse(), Ok(endpoint.clone()));
        prop_assert_eq!(endpoint.url().parse(), Ok(endpoint));
    }

    #[test]
    fn a_version_is_printed_with_its_v(text in r"1\.[1-9][0-9]\.[0-9](-rc\.[1-9])?(\+[a-z]{3})?") {
        let version: VersionRequest = text.parse().unwrap();
        prop_assert_eq!(version.to_string(), format!("v{text}"));
        prop_assert_eq!(version.to_string().parse(), Ok(version));
    }

    #[test]
    fn written_yaml_reads_back_in_versions_1_1_and_1_2(tree in trees()) {
        let value = json!({"tree": tree});
        let text = yaml::to_string(&value).unwrap();
        prop_assert_eq!(&serde_yaml::from_str::<Value>(&text).unwrap(), &value);
        let read = yaml::documents("f", text.as_bytes(), Limits::CONFIGURATION).unwrap();
        prop_assert_eq!(read, [value]);
    }

    #[test]
    fn a_printed_configuration_loads_as_the_same(
        values in vec(TRICKY, 0..4),
        days in 1..3000u32,
        address: IpAddr,
        tree in trees(),
    ) {
        let args: Value = values.iter().map(|value| json!({"name": "a", "value": value})).collect();
        let cluster = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "apiServer": {"extraArgs": args, "certSANs": [address]},
            "certificateValidityPeriod": format!("{days}d"),
        });
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "fromTheFuture": [tree],
        });
        let load = |text: String| Sources::new().file("f", text.as_bytes()).init().unwrap().value;
        let config = load(format!("{cluster}\n---\n{kubelet}"));
        let loaded = config.cluster.api_server.component.extra_args.iter();
        prop_assert_eq!(loaded.map(|arg| arg.value.clone()).collect::<Vec<_>>(), values);
        prop_assert_eq!(load(config.to_yaml().unwrap()), config);
    }
}
