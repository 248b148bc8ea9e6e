//! Since 1.34 probes refer to their port by name. That is spelling: which one a manifest has
//! depends on the kubeadm that wrote it, not on the version it runs.

use serde_json::{Map, Value, json};

use crate::components::static_pods::main_container;

const NAME: &str = "probe-port";
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];

/// Puts the number in place of the name, and drops the port that only served to give it.
pub fn resolve(container: &mut Map<String, Value>) {
    let Some(Value::Array(ports)) = container.get_mut("ports") else { return };
    let Some(index) = ports.iter().position(|port| port["name"] == NAME) else { return };
    let number = ports[index]["containerPort"].clone();
    if ports[index] == declaration(&number) {
        ports.remove(index);
    }
    if ports.is_empty() {
        container.shift_remove("ports");
    }
    probe_ports(container).filter(|port| *port == NAME).for_each(|port| *port = number.clone());
}

/// Undoes [`resolve`], if `model` names the port.
pub fn name_as_in(model: &Value, container: &mut Map<String, Value>) {
    let ports = main_container(model).and_then(|container| container["ports"].as_array());
    let Some(named) = ports.into_iter().flatten().find(|port| port["name"] == NAME) else { return };
    let probed = probe_ports(container).find(|port| port.is_number());
    let number = probed.map_or_else(|| named["containerPort"].clone(), |port| port.clone());
    let Value::Array(ports) = container.entry("ports").or_insert(json!([])) else { return };
    // The kubelet refuses a Pod on the host's network that lists a port twice.
    if ports.iter().any(|port| port["name"] == NAME || port["containerPort"] == number) {
        return;
    }
    ports.insert(0, declaration(&number));
    probe_ports(container).filter(|port| **port == number).for_each(|port| *port = NAME.into());
}

fn declaration(number: &Value) -> Value {
    json!({"containerPort": number, "name": NAME, "protocol": "TCP"})
}

fn probe_ports(container: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    let probes = container.iter_mut().filter(|(field, _)| PROBES.contains(&field.as_str()));
    let handlers = probes.filter_map(|(_, probe)| probe.as_object_mut()).flat_map(Map::values_mut);
    handlers.filter_map(|handler| handler.get_mut("port"))
}
