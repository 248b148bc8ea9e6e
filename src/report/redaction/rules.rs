//! Which flags, variables and fields hold a credential.

use std::ops::Range;

const VARIABLE_WORDS: [&str; 6] = ["secret", "pass", "token", "key", "credential", "auth"];
const FLAG_ENDINGS: [&str; 7] =
    ["pass", "passwd", "token", "key", "credential", "credentials", "header"];
const PATH_ENDINGS: [&str; 6] = ["file", "path", "dir", "home", "config", "credentials"];
const SWITCHES: [&str; 3] = ["", "true", "false"];
/// Of kubeconfigs, of encryption configurations and of the kubelet's.
const FIELDS: [&str; 5] = ["client-key-data", "token", "password", "secret", "staticPodURLHeader"];
/// A variable of any name may hold a password, unless its value is shorter than this.
const SHORTEST_PASSWORD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrecy {
    /// Its name says so.
    Certain,
    Possible,
    /// Only a login in it is secret.
    Public,
}

/// Of a flag without its dashes, or of a name that may be a flag's or a variable's.
pub fn of_setting(name: &str, value: &str) -> Secrecy {
    let is_flag = name == name.to_lowercase() && !name.contains('_');
    if !is_flag {
        return of_variable(name, value);
    }
    let is_harmless = value.starts_with('/') || SWITCHES.contains(&value);
    if is_secret_flag(name) && !is_harmless { Secrecy::Certain } else { Secrecy::Public }
}

pub fn of_variable(name: &str, value: &str) -> Secrecy {
    let name = name.to_lowercase();
    // A key in base64 may start with a slash too.
    let is_path = value.starts_with('/') && PATH_ENDINGS.iter().any(|it| name.ends_with(it));
    if is_path || SWITCHES.contains(&value) || is_proxy(&name) {
        Secrecy::Public
    } else if VARIABLE_WORDS.iter().any(|word| name.contains(word)) {
        Secrecy::Certain
    } else if value.len() >= SHORTEST_PASSWORD {
        Secrecy::Possible
    } else {
        Secrecy::Public
    }
}

pub fn is_proxy(variable: &str) -> bool {
    variable.to_lowercase().ends_with("_proxy")
}

fn is_secret_flag(name: &str) -> bool {
    let last = name.rsplit(['-', '.']).next().unwrap_or(name);
    // etcd's is a label for the cluster, and is often an everyday word.
    !name.ends_with("initial-cluster-token")
        && (FLAG_ENDINGS.contains(&last)
            || ["secret", "apikey"].iter().any(|it| last.ends_with(it))
            || name.contains("password"))
}

/// `existingSecret` and the like only name one.
pub fn is_secret_value(name: &str) -> bool {
    let name = name.to_lowercase();
    ["password", "passphrase", "token", "apikey", "privatekey", "clientsecret"]
        .iter()
        .any(|it| name.ends_with(it))
}

pub fn is_secret_key(field: &str) -> bool {
    FIELDS.contains(&field)
}

/// For a field of a configuration, given as its path. A flag's name ends its path.
pub fn is_secret_field(path: &str) -> bool {
    let path = path.to_lowercase();
    ["extraenvs", "urlheader"].iter().any(|word| path.contains(word)) || is_secret_flag(&path)
}

/// Where `text` has the `user:password` of a URL.
pub fn logins(text: &str) -> Vec<Range<usize>> {
    let login = |start: usize| {
        let rest = &text[start..];
        let url = rest.split(|c: char| c.is_whitespace() || c == '"').next()?;
        let (login, _) = url.split("://").next()?.rsplit_once('@')?;
        // An `@` after the host is part of a path. A slash in a password is not always escaped.
        let is_path = login.split_once('/').is_some_and(|(host, _)| {
            host.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())
        });
        (!is_path && !login.is_empty()).then(|| start..start + login.len())
    };
    text.match_indices("://").filter_map(|(at, mark)| login(at + mark.len())).collect()
}
