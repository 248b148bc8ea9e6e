//! Seeded configurations, from the schema of the API types.

use serde_json::{Map, Value, json};

use crate::harness::Kubernetes::{self, V1_32, V1_33, V1_34};

/// The advertise address, the Pod ranges and the Service ranges.
const FAMILIES: [[&str; 3]; 5] = [
    ["192.0.2.10", "", ""],
    ["192.0.2.10", "10.32.0.0/12", "172.20.0.0/20"],
    ["2001:db8::10", "fd00:10:244::/56", "fd00:10:96::/112"],
    ["192.0.2.10", "10.244.0.0/16,fd00:10:244::/56", "10.96.0.0/16,fd00:10:96::/112"],
    ["2001:db8::10", "fd00:10:244::/56,10.244.0.0/16", "fd00:10:96::/112,10.96.0.0/16"],
];
/// Of the kubelet's, which kubeadm 1.32 does not know.
const NEWER_FIELDS: &str = "imagePullCredentialsVerificationPolicy mergeDefaultEvictionSettings \
    preloadedImagesVerificationAllowlist userNamespaces";
const NOT_IN_V1BETA3: &str = "caCertificateValidityPeriod certificateValidityPeriod \
    encryptionAlgorithm extraEnvs imagePullSerial proxy timeouts";

pub struct Generator {
    random: fastrand::Rng,
    /// As `config schema` prints it.
    schema: Value,
    choices: Map<String, Value>,
}

impl Generator {
    pub fn new(seed: u64, schema: Value) -> Self {
        let choices = serde_yaml::from_str(include_str!("choices.yaml")).expect("the choices");
        Self { random: fastrand::Rng::with_seed(seed), schema, choices }
    }

    pub fn configuration(&mut self) -> (Kubernetes, Vec<Value>) {
        let release = self.pick(&[V1_32, V1_33, V1_34, V1_34]);
        let [address, pods, services] = self.pick(&FAMILIES);
        let (mut init, mut cluster) =
            (self.document("InitConfiguration"), self.document("ClusterConfiguration"));
        init["localAPIEndpoint"]["advertiseAddress"] = address.into();
        cluster["networking"]["podSubnet"] = pods.into();
        cluster["networking"]["serviceSubnet"] = services.into();
        cluster["encryptionAlgorithm"] =
            if self.random.u8(..40) == 0 { "RSA-2048" } else { "ECDSA-P256" }.into();
        if self.random.u8(..3) == 0 {
            to_v1beta3(&mut init, &mut cluster, release);
        }
        let mut documents = vec![init, cluster];
        for kind in ["KubeletConfiguration", "KubeProxyConfiguration"] {
            if self.random.bool() {
                let mut document = self.document(kind);
                if !matches!(release, V1_34) {
                    remove_fields(&mut document, NEWER_FIELDS);
                }
                documents.push(document);
            }
        }
        (release, documents)
    }

    /// For each value of a component's document: its path, and a document in which it has another type.
    pub fn wrongly_typed(&self, kind: &str) -> Vec<(String, Value)> {
        let schema = self.schema_of(kind);
        let mut found = wrong_values(&schema);
        for (_, document) in &mut found {
            set_kind(document, &schema);
        }
        found
    }

    fn schema_of(&self, kind: &str) -> Value {
        let mut all = self.schema["allOf"].as_array().expect("a list of kinds").iter();
        all.find(|it| it["then"]["properties"]["kind"]["const"] == kind).expect(kind)["then"]
            .clone()
    }

    fn document(&mut self, kind: &str) -> Value {
        let schema = self.schema_of(kind);
        let mut document = match kind.starts_with("Kube") {
            true => self.typed(&schema, 10),
            false => self.chosen("", &schema).unwrap_or(json!({})),
        };
        set_kind(&mut document, &schema);
        document
    }

    /// kubeadm's own fields need values that make sense.
    fn chosen(&mut self, path: &str, schema: &Value) -> Option<Value> {
        let listed = self.choices.iter().filter(|(end, _)| path.ends_with(&format!(".{end}")));
        if let Some((_, Value::Array(choices))) = listed.max_by_key(|(end, _)| end.len()) {
            let is_given = !choices.is_empty() && self.random.u8(..3) == 0;
            return is_given.then(|| choices[self.random.usize(..choices.len())].clone());
        }
        assert!(schema["properties"].is_object(), "choices.yaml lacks {path}");
        let mut fields = Map::new();
        for (name, field) in fields_of(schema) {
            fields
                .extend(self.chosen(&format!("{path}.{name}"), field).map(|it| (name.clone(), it)));
        }
        (!fields.is_empty()).then(|| fields.into())
    }

    /// A component's fields only need their type. One in `rarity` is given.
    fn typed(&mut self, schema: &Value, rarity: u8) -> Value {
        if let Some(names) = schema["enum"].as_array() {
            return self.pick(&names[..names.len() - 1]);
        }
        match (type_of(schema), schema["format"].as_str()) {
            (_, Some("component-duration")) => self.pick(&["30s", "1m30s", "2h0m0s"]).into(),
            (_, Some("date-time")) => "2030-01-31T12:00:00Z".into(),
            (_, Some("ip")) => self.pick(&["169.254.20.10", "fd00::a"]).into(),
            (_, Some("quantity")) => self.pick(&["64Ki", "1Gi"]).into(),
            ("string", _) => self.pick(&["text", "on", "0644", "a: b"]).into(),
            ("boolean", _) => true.into(),
            ("integer", _) => self.random.u8(1..).into(),
            ("number", _) => 0.5.into(),
            ("array", _) => json!([self.typed(&schema["items"], 1)]),
            _ if schema["additionalProperties"].is_object() => {
                json!({"key": self.typed(&schema["additionalProperties"], 1)})
            }
            _ => {
                let mut fields = Map::new();
                for (name, field) in fields_of(schema) {
                    if self.random.u8(..rarity) == 0 {
                        fields.insert(name.clone(), self.typed(field, rarity.min(2)));
                    }
                }
                fields.into()
            }
        }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }
}

fn type_of(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).expect("a type")
}

fn fields_of(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten().filter(|(_, it)| it["const"].is_null())
}

fn set_kind(document: &mut Value, schema: &Value) {
    for field in ["apiVersion", "kind"] {
        document[field] = schema["properties"][field]["const"].clone();
    }
}

fn wrong_values(schema: &Value) -> Vec<(String, Value)> {
    let within = |step: &str, inner: &Value, wrap: &dyn Fn(Value) -> Value| {
        Vec::from_iter(
            wrong_values(inner).into_iter().map(|(path, it)| (format!("{step}{path}"), wrap(it))),
        )
    };
    let field = |name: &str, inner| within(&format!(".{name}"), inner, &|it| json!({name: it}));
    match type_of(schema) {
        "string" => vec![(String::new(), json!(true))],
        "array" => [
            vec![(String::new(), json!("one"))],
            within("[0]", &schema["items"], &|it| json!([it])),
        ]
        .concat(),
        "object" if schema["additionalProperties"].is_object() => {
            field("key", &schema["additionalProperties"])
        }
        "object" => fields_of(schema).flat_map(|(name, inner)| field(name, inner)).collect(),
        "boolean" => vec![(String::new(), json!("true"))],
        _ => vec![(String::new(), json!("5"))],
    }
}

fn to_v1beta3(init: &mut Value, cluster: &mut Value, release: Kubernetes) {
    // The probes of older kubeadms ignore this field.
    let timeout = init["timeouts"].get("controlPlaneComponentHealthCheck");
    if let (Some(timeout), V1_34) = (timeout, release) {
        cluster["apiServer"]["timeoutForControlPlane"] = timeout.clone();
    }
    cluster["featureGates"]["PublicKeysECDSA"] = true.into();
    for document in [init, cluster] {
        remove_fields(document, NOT_IN_V1BETA3);
        args_as_mappings(document);
        document["apiVersion"] = "kubeadm.k8s.io/v1beta3".into();
    }
}

fn remove_fields(value: &mut Value, names: &str) {
    if let Value::Object(fields) = value {
        fields.retain(|name, _| names.split(' ').all(|it| it != name));
        fields.values_mut().for_each(|field| remove_fields(field, names));
    }
}

fn args_as_mappings(value: &mut Value) {
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        match field.as_array().filter(|_| name.ends_with("xtraArgs")) {
            Some(args) => {
                let entry = |arg: &Value| {
                    (arg["name"].as_str().expect("a name").to_owned(), arg["value"].clone())
                };
                *field = args.iter().map(entry).collect();
            }
            None => args_as_mappings(field),
        }
    }
}
