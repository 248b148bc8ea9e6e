//! CoreDNS's configuration. CoreDNS will not start on an option it does not know.

use crate::config::release::{CorefileOption, Version};

/// Spelled as kubeadm spells it, so that its upgrades recognise a stock Corefile.
pub fn render(domain: &str, image_tag: &str) -> String {
    let block = |option: CorefileOption, lines: &[String]| match option.is_known_to(image_tag) {
        true => format!(" {{\n       {}\n    }}", lines.join("\n       ")),
        false => String::new(),
    };
    let forward = block(CorefileOption::MaxConcurrent, &["max_concurrent 1000".to_owned()]);
    let disabled = ["success", "denial"].map(|it| format!("disable {it} {domain}"));
    let cache = block(CorefileOption::CacheDisable, &disabled);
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
/// and the first release without it.
const REMOVED: [(Option<&str>, &str, Version); 10] = [
    (None, "proxy", Version::new(1, 5, 0)),
    (None, "federation", Version::new(1, 7, 0)),
    (Some("kubernetes"), "resyncperiod", Version::new(1, 7, 0)),
    (Some("kubernetes"), "upstream", Version::new(1, 7, 0)),
    (Some("kubernetes"), "transfer to", Version::new(1, 8, 0)),
    (Some("file"), "transfer to", Version::new(1, 8, 0)),
    (Some("auto"), "transfer to", Version::new(1, 8, 0)),
    (Some("secondary"), "transfer to", Version::new(1, 8, 0)),
    (Some("header"), "set", Version::new(1, 12, 4)),
    (Some("header"), "clear", Version::new(1, 12, 4)),
];

/// What `text` uses that CoreDNS dropped after `from`, up to and including `to`.
pub fn removed_between(text: &str, from: &Version, to: &Version) -> Vec<String> {
    let mut found = Vec::new();
    for (blocks, words) in statements(text) {
        for (plugin, start, gone) in &REMOVED {
            // The outermost block is a server's.
            let is_in_place = !blocks.is_empty() && blocks.get(1).copied() == *plugin;
            let is_used = words.starts_with(&start.split(' ').collect::<Vec<_>>());
            if is_in_place && is_used && from < gone && gone <= to {
                found.push(match plugin {
                    Some("header") => format!("`{start}` in `header` without `response` before it"),
                    Some(plugin) => format!("`{start}` in `{plugin}`"),
                    None => format!("the plugin `{start}`"),
                });
            }
        }
    }
    found
}

/// The words of each statement, after the first words of the blocks that it is in.
fn statements(text: &str) -> impl Iterator<Item = (Vec<&str>, Vec<&str>)> {
    let mut blocks = Vec::new();
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    lines.flat_map(move |line| {
        let words: Vec<_> = line.split_whitespace().collect();
        let mut found = Vec::new();
        for statement in words.split_inclusive(|word| matches!(*word, "{" | "}")) {
            found.push((blocks.iter().take(2).copied().collect(), statement.to_vec()));
            match statement.last() {
                Some(&"{") => blocks.push(statement[0]),
                Some(&"}") => drop(blocks.pop()),
                _ => {}
            }
        }
        found
    })
}
