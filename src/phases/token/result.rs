//! The result of `token list`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::tokens::StoredToken;
use crate::report::output_type::OutputType;
use crate::report::result::CommandResult;
use crate::report::table::{remaining, table};

/// Printed as one document for each token.
#[derive(Serialize, JsonSchema)]
pub struct TokenList(Vec<ListedToken>);

#[derive(Serialize, JsonSchema)]
pub struct ListedToken {
    #[serde(flatten)]
    output_type: OutputType,
    /// The whole token, with its secret.
    token: String,
    /// What the token is for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    description: String,
    /// In RFC 3339. Absent if the token never expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<String>,
    /// `authentication`, `signing` or both.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    usages: Vec<String>,
    /// The groups that its bearer has besides `system:bootstrappers`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    groups: Vec<String>,
    #[serde(skip)]
    time_left: Option<String>,
}

impl TokenList {
    pub fn new(tokens: Vec<StoredToken>) -> Self {
        let now = Timestamp::now();
        let listed = |stored: StoredToken| ListedToken {
            output_type: OutputType::new("BootstrapToken"),
            token: stored.token.reveal(),
            description: stored.description,
            expires: stored.expires.map(|expiry| format!("{expiry:.0}")),
            usages: stored.usages,
            groups: stored.groups,
            time_left: stored.expires.map(|expiry| remaining(expiry, now)),
        };
        Self(tokens.into_iter().map(listed).collect())
    }
}

impl CommandResult for TokenList {
    fn text(&self) -> Option<String> {
        let header = ["TOKEN", "TTL", "EXPIRES", "USAGES", "DESCRIPTION", "EXTRA GROUPS"];
        // Scripts count lines, and kubeadm prints no header over nothing.
        (!self.0.is_empty()).then(|| table(header, self.0.iter().map(ListedToken::row)))
    }
}

impl ListedToken {
    fn row(&self) -> [String; 6] {
        let or_none = |text: String| if text.is_empty() { "<none>".to_owned() } else { text };
        [
            self.token.clone(),
            self.time_left.clone().unwrap_or("<forever>".to_owned()),
            self.expires.clone().unwrap_or("<never>".to_owned()),
            or_none(self.usages.join(",")),
            or_none(self.description.replace(char::is_control, " ")),
            or_none(self.groups.join(",")),
        ]
    }
}
