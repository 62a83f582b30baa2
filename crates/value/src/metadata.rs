//! The fields that every object has, whatever its kind. Missing ones read as empty.

use crate::time::Time;
use crate::{Map, Value};

impl Value {
    /// `apiVersion`.
    pub fn api_version(&self) -> &str {
        self["apiVersion"].text()
    }

    /// `kind`.
    pub fn kind(&self) -> &str {
        self["kind"].text()
    }

    /// `metadata`.
    pub fn metadata(&self) -> &Value {
        &self["metadata"]
    }

    /// `metadata`, for changing.
    pub fn metadata_mut(&mut self) -> &mut Value {
        self.at("metadata")
    }

    /// Puts a condition into a status, in place of any of its type. Its `lastTransitionTime` is the
    /// present, unless its status stays the same.
    pub fn set_condition(&mut self, mut condition: Value) {
        let conditions = self.at("conditions").items_mut();
        let known = conditions
            .iter_mut()
            .find(|known| known["type"] == condition["type"]);
        let since = match &known {
            Some(known) if known["status"] == condition["status"] => {
                known["lastTransitionTime"].clone()
            }
            _ => Time::now().to_rfc3339().into(),
        };
        condition.set("lastTransitionTime", since);
        match known {
            Some(known) => *known = condition,
            None => conditions.push(condition),
        }
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        self.metadata()["name"].text()
    }

    /// `metadata.namespace`.
    pub fn namespace(&self) -> &str {
        self.metadata()["namespace"].text()
    }

    /// `metadata.uid`.
    pub fn uid(&self) -> &str {
        self.metadata()["uid"].text()
    }

    /// `metadata.resourceVersion`.
    pub fn resource_version(&self) -> &str {
        self.metadata()["resourceVersion"].text()
    }

    /// `metadata.generation`.
    pub fn generation(&self) -> i64 {
        self.metadata()["generation"].as_i64().unwrap_or(0)
    }

    /// `metadata.labels`.
    pub fn labels(&self) -> &Map {
        self.metadata()["labels"].fields()
    }

    /// One label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key)?.as_str()
    }

    /// `metadata.annotations`.
    pub fn annotations(&self) -> &Map {
        self.metadata()["annotations"].fields()
    }

    /// One annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key)?.as_str()
    }

    /// `metadata.finalizers`.
    pub fn finalizers(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.metadata()["finalizers"].texts()
    }

    /// Takes one out of `metadata.finalizers`.
    pub fn remove_finalizer(&mut self, finalizer: &str) {
        let finalizers = self.metadata_mut().at("finalizers");
        finalizers.items_mut().retain(|own| own != finalizer);
    }

    /// Whether `metadata.deletionTimestamp` is set.
    pub fn is_terminating(&self) -> bool {
        !self.metadata()["deletionTimestamp"].is_null()
    }
}
