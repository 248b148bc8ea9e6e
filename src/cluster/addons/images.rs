//! The images that objects name.

use std::collections::HashSet;

use serde_json::Value;

/// Those of containers at any depth, so that a custom resource's Pod template counts. Each comes once.
pub fn of<'a>(objects: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let mut seen = HashSet::new();
    let images = objects.flat_map(containers).filter_map(|it| it["image"].as_str());
    images.filter(|it| !it.is_empty() && seen.insert(*it)).map(String::from).collect()
}

/// Those that a kubelet asks the registry about even though it has them.
pub fn always_pulled<'a>(objects: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let is_always_pulled = |container: &&Value| match container["imagePullPolicy"].as_str() {
        None | Some("") => container["image"]
            .as_str()
            .is_some_and(|it| tag(it).is_none_or(|tag| tag == "latest") && !it.contains('@')),
        Some(policy) => policy == "Always",
    };
    let containers = objects.flat_map(containers).filter(is_always_pulled);
    containers.filter_map(|it| it["image"].as_str()).map(String::from).collect()
}

pub fn tag(image: &str) -> Option<&str> {
    let name = image.split('@').next()?.rsplit('/').next()?;
    name.split_once(':').map(|(_, tag)| tag)
}

fn containers(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(containers).collect(),
        Value::Object(fields) => {
            let lists = ["containers", "initContainers"]
                .iter()
                .filter_map(|it| fields.get(*it)?.as_array());
            lists.flatten().chain(fields.values().flat_map(containers)).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn images_are_found_at_any_depth_and_with_their_pull_policy() {
        let pod = json!({
            "initContainers": [{"image": "localhost:5000/a"}, {"image": "b:1", "imagePullPolicy": "Always"}],
            "containers": [{"image": "c:1"}, {"image": "c:1"}, {"image": "d@sha256:00"}],
        });
        let objects = [
            json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}}),
            json!({"data": {"image": "no"}}),
        ];
        assert_eq!(of(objects.iter()), ["c:1", "d@sha256:00", "localhost:5000/a", "b:1"]);
        assert_eq!(always_pulled(objects.iter()), ["localhost:5000/a", "b:1"]);
    }
}
