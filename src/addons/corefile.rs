//! CoreDNS's configuration. CoreDNS will not start on an option it does not know.

use crate::release::{Minor, Version};

/// Spelled as kubeadm spells it, so that its upgrades recognise a stock Corefile. A tag that is
/// no version gets only what every CoreDNS understands.
pub fn render(domain: &str, image_tag: &str) -> String {
    let version: Option<Version> = image_tag.split('@').next().and_then(|tag| tag.parse().ok());
    let options_since = |minor, options: &[String]| {
        if version.as_ref().is_none_or(|version| version.minor() < Minor::new(1, minor)) {
            return String::new();
        }
        format!(" {{\n       {}\n    }}", options.join("\n       "))
    };
    let forward = options_since(7, &["max_concurrent 1000".to_owned()]);
    let cache =
        options_since(10, &["success", "denial"].map(|it| format!("disable {it} {domain}")));
    format!(
        "\
.:53 {{
    errors
    health {{
       lameduck 5s
    }}
    ready
    kubernetes {domain} in-addr.arpa ip6.arpa {{
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
    }}
    prometheus :9153
    forward . /etc/resolv.conf{forward}
    cache 30{cache}
    loop
    reload
    loadbalance
}}
"
    )
}
