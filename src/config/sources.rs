//! The layers a configuration is put together from.

use serde_json::Value;

use super::*;

#[derive(Clone, Default)]
pub struct Sources {}

impl Sources {
    pub fn new() -> Self {
        Self::default()
    }
    /// `name` is the file's path: relative addon manifests are joined to its folder.
    pub fn file(&mut self, _name: &str, _bytes: &[u8]) -> &mut Self {
        todo!()
    }
    /// Text is read as the field's type; `json!({})` only makes sure that a mapping exists.
    pub fn flag(
        &mut self,
        _kind: Kind,
        _path: &str,
        _flag: &str,
        _value: impl Into<Value>,
    ) -> &mut Self {
        todo!()
    }
    pub fn stored(&mut self, _origin: &str, _text: &str) -> &mut Self {
        todo!()
    }
    /// Also replaces an advertise address of `0.0.0.0` or `::`, which asks for detection.
    pub fn fallback(&mut self, _kind: Kind, _path: &str, _value: impl Into<Value>) -> &mut Self {
        todo!()
    }
    pub fn allow_unknown_fields(&mut self, _allow: bool) -> &mut Self {
        todo!()
    }
    /// The winning text of a scalar; an empty string for a mapping or list that is present.
    pub fn get(&self, _kind: Kind, _path: &str) -> Option<String> {
        todo!()
    }
    /// Whether the file or a stored text has a document of this kind.
    pub fn has(&self, _kind: Kind) -> bool {
        todo!()
    }
    pub fn init(&self) -> Result<Loaded<InitConfig>, Problems> {
        todo!()
    }
    pub fn cluster(&self) -> Result<Loaded<ClusterConfiguration>, Problems> {
        todo!()
    }
    pub fn join(&self) -> Result<Loaded<JoinConfiguration>, Problems> {
        todo!()
    }
    pub fn reset(&self) -> Result<Loaded<ResetConfiguration>, Problems> {
        todo!()
    }
    pub fn upgrade(&self) -> Result<Loaded<UpgradeConfiguration>, Problems> {
        todo!()
    }
    /// Checks every document; the value is the kinds found.
    pub fn validate_all(&self) -> Result<Loaded<Vec<Kind>>, Problems> {
        todo!()
    }
}
