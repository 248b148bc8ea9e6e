//! Whether an API server may start with other keys: every server must read all that any has written.

use std::collections::{BTreeMap, BTreeSet};

use super::keys::{Key, Keys, describe};
use crate::report::error::{Code, Failure};

const KEEP_READING: &str = "keep that among the providers, after the one that is to write. Once every API server \
    writes with the other, `kubectl get RESOURCE -A -o json | kubectl replace -f -` rewrites what is stored; \
    see docs/secrets.md";
const SAFE_ORDER: &str = "first give the new key to every API server, in second place (`identity: {}` comes first if \
    nothing is encrypted yet), with `kubestrap reconfigure` or `kubestrap restart kube-apiserver` on each node. \
    Then put it first, and restart each again; see docs/secrets.md";

#[derive(Default)]
pub struct KeyState {
    /// Of the API server that runs here.
    pub live: Option<Keys>,
    /// For each resource that was looked up in etcd: its values' prefixes, each with an example.
    pub stored: BTreeMap<String, BTreeMap<String, String>>,
    /// The other API servers. `None` for one with an encryption configuration that is unknown.
    pub peers: BTreeMap<String, Option<Keys>>,
}

impl KeyState {
    pub fn permit(&self, next: &Keys) -> Result<(), Failure> {
        let all = self.live.iter().chain(self.peers.values().flatten()).chain([next]);
        let resources: BTreeSet<_> =
            all.flat_map(Keys::resources).chain(self.stored.keys().map(String::as_str)).collect();
        for resource in resources {
            let keys = next.for_resource(resource);
            self.permit_reading(resource, &keys)?;
            for (name, theirs) in &self.peers {
                self.permit_beside(name, theirs.as_ref(), resource, &keys)?;
            }
        }
        match self.peers.iter().find(|(_, theirs)| theirs.is_none() && *next == Keys::default()) {
            Some((name, _)) => Err(Failure::new(
                Code::Preflight,
                format!("the API server on {name} has an encryption configuration, and this one would have none"),
            )
            .next_step(format!(
                "give the cluster's configuration the same flag and volume; to end encryption, first run `kubestrap restart kube-apiserver` on {name} with `identity: {{}}` in first place"
            ))),
            None => Ok(()),
        }
    }

    fn permit_reading(&self, resource: &str, keys: &[Key]) -> Result<(), Failure> {
        let live = self.live.as_ref().map(|it| it.for_resource(resource)).unwrap_or_default();
        let mut needed = self.stored.get(resource).cloned().unwrap_or_default();
        // Where etcd has not told, any key in use may be needed. The first is, as long as it runs.
        let in_use = if self.stored.contains_key(resource) { 1 } else { live.len() };
        for key in live.iter().take(in_use) {
            needed.entry(key.prefix.clone()).or_default();
        }
        let is_same_key =
            |key: &Key| live.contains(key) || live.iter().all(|it| it.prefix != key.prefix);
        let unreadable = needed
            .iter()
            .find(|(prefix, _)| !keys.iter().any(|key| key.prefix == **prefix && is_same_key(key)));
        let Some((prefix, example)) = unreadable else { return Ok(()) };
        let example =
            if example.is_empty() { String::new() } else { format!(", such as {example}") };
        let message = format!(
            "the API server's encryption configuration would lack {}, so it could not read the {resource} that are written with it{example}",
            describe(prefix)
        );
        Err(Failure::new(Code::Preflight, message)
            .next_step(KEEP_READING.replace("RESOURCE", resource)))
    }

    fn permit_beside(
        &self,
        name: &str,
        theirs: Option<&Keys>,
        resource: &str,
        keys: &[Key],
    ) -> Result<(), Failure> {
        let (writer, theirs) = (&keys[0], theirs.map(|it| it.for_resource(resource)));
        let is_written_already = match self.stored.get(resource) {
            Some(stored) => stored.contains_key(&writer.prefix),
            None => {
                theirs.is_none()
                    && self.live.as_ref().is_none_or(|it| it.for_resource(resource)[0] == *writer)
            }
        };
        let can_read =
            theirs.as_ref().map_or(writer.is_identity(), |theirs| theirs.contains(writer));
        let is_other_key =
            theirs.iter().flatten().any(|it| it.prefix == writer.prefix) && !can_read;
        let message = if !can_read && (is_other_key || !is_written_already) {
            format!(
                "this API server would write {resource} with {}, which the one on {name} is not known to have in its encryption configuration",
                describe(&writer.prefix)
            )
        } else if let Some(theirs) = theirs.filter(|theirs| !keys.contains(&theirs[0])) {
            format!(
                "the API server on {name} writes {resource} with {}, which this one's encryption configuration would lack",
                describe(&theirs[0].prefix)
            )
        } else {
            return Ok(());
        };
        Err(Failure::new(Code::Preflight, message).next_step(SAFE_ORDER))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A letter for each provider: `-` is identity, and `A` is another key under the name of `a`.
    fn keys(letters: &str) -> Keys {
        let provider = |letter: char| match letter {
            '-' => json!({"identity": {}}),
            _ => {
                json!({"aescbc": {"keys": [{"name": letter.to_ascii_lowercase(), "secret": letter}]}})
            }
        };
        let providers: Vec<_> = letters.chars().map(provider).collect();
        Keys::of(&if letters.is_empty() {
            json!({})
        } else {
            json!({"resources": [{"resources": ["*."], "providers": providers}]})
        })
    }

    fn permits(live: &str, next: &str, stored: Option<&str>, peer: Option<Option<&str>>) -> bool {
        let prefixes = |letters: &str| {
            let prefix =
                |letter: char| keys(&letter.to_string()).for_resource("secrets").remove(0).prefix;
            letters
                .chars()
                .map(|letter| (prefix(letter), "example".to_owned()))
                .collect::<BTreeMap<_, _>>()
        };
        let state = KeyState {
            live: Some(keys(live)),
            stored: stored
                .iter()
                .flat_map(|it| ["secrets", "*."].map(|name| (name.to_owned(), prefixes(it))))
                .collect(),
            peers: peer.map(|it| ("cp2".to_owned(), it.map(keys))).into_iter().collect(),
        };
        state.permit(&keys(next)).is_ok()
    }

    #[test]
    fn a_single_server_keeps_every_key_that_the_data_may_need() {
        for (live, next, stored, is_permitted) in [
            ("", "a-", Some("-"), true),
            ("", "a", Some("-"), false),
            ("a-", "", Some("a-"), false),
            ("a-", "", Some("-"), false),
            ("-a", "", Some("a-"), false),
            ("-a", "", Some("-"), true),
            ("-a", "", None, false),
            ("a", "A", Some("a"), false),
            ("ba", "b", Some("b"), true),
            ("ba", "b", Some("ab"), false),
        ] {
            assert_eq!(
                permits(live, next, stored, None),
                is_permitted,
                "{live} to {next} with {stored:?}"
            );
        }
    }

    #[test]
    fn no_permitted_step_makes_two_servers_write_what_the_other_cannot_read() {
        let all = ["", "-a", "a-", "a", "ab", "ba", "b", "A-", "-A"];
        let letters = |it: &'static str| if it.is_empty() { "-" } else { it };
        let agree =
            |a, b| letters(a).contains(&letters(b)[..1]) && letters(b).contains(&letters(a)[..1]);
        let mut permitted = 0;
        for (live, peer) in
            all.into_iter().flat_map(|a| all.map(|b| (a, b))).filter(|(a, b)| agree(a, b))
        {
            let stored = [&letters(live)[..1], &letters(peer)[..1]].concat();
            for next in
                all.into_iter().filter(|next| permits(live, next, Some(&stored), Some(Some(peer))))
            {
                assert!(agree(next, peer), "{live} to {next} beside {peer}");
                permitted += 1;
            }
        }
        assert!(permitted > 50, "{permitted}");
    }

    #[test]
    fn the_safe_order_is_permitted_and_an_unknown_server_gets_no_new_key() {
        assert!(!permits("", "a-", Some("-"), Some(Some(""))));
        assert!(permits("", "-a", Some("-"), Some(Some(""))));
        assert!(permits("-a", "a-", Some("-"), Some(Some("-a"))));
        assert!(!permits("a", "ba", Some("a"), Some(None)));
        assert!(permits("a", "ab", Some("a"), Some(None)));
        assert!(!permits("-a", "", Some("-"), Some(None)));
    }
}
