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

/// Whether `text` is what kubeadm or we would write for some version, white space aside.
pub fn is_stock(text: &str, domain: &str) -> bool {
    let variants = ["v1.6.0", "v1.7.0", "v1.10.0"].map(|tag| render(domain, tag));
    variants.iter().any(|stock| stock.split_whitespace().eq(text.split_whitespace()))
}

/// The plugin whose option it was (none for a plugin itself), the words that a line starts with,
/// and the first 1.x without it.
const REMOVED: [(Option<&str>, &str, u64); 8] = [
    (None, "proxy", 5),
    (None, "federation", 7),
    (Some("kubernetes"), "resyncperiod", 7),
    (Some("kubernetes"), "upstream", 7),
    (Some("kubernetes"), "transfer to", 8),
    (Some("file"), "transfer to", 8),
    (Some("auto"), "transfer to", 8),
    (Some("secondary"), "transfer to", 8),
];

/// What `text` uses that CoreDNS dropped after `from`, up to and including `to`.
pub fn removed_between(text: &str, from: &Version, to: &Version) -> Vec<String> {
    let (mut blocks, mut found) = (Vec::new(), Vec::new());
    for line in text.lines() {
        let words: Vec<_> = line.split('#').next().unwrap_or("").split_whitespace().collect();
        for (plugin, start, minor) in REMOVED {
            let gone = Minor::new(1, minor);
            // The outermost block is a server's.
            let is_in_place = !blocks.is_empty() && blocks.get(1).copied() == plugin;
            let is_used = words.starts_with(&start.split(' ').collect::<Vec<_>>());
            if is_in_place && is_used && from.minor() < gone && gone <= to.minor() {
                found.push(match plugin {
                    Some(plugin) => format!("`{start}` in `{plugin}`"),
                    None => format!("the plugin `{start}`"),
                });
            }
        }
        for word in &words {
            match *word {
                "{" => blocks.push(words[0]),
                "}" => drop(blocks.pop()),
                _ => {}
            }
        }
    }
    found
}
