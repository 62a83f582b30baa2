//! Between trees in the storage version and the bytes in the store.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use pintle_resource::{Encoding, Resource};
use pintle_schema::protobuf::{self, Envelope, Excerpts, MAGIC, WrittenBy};
use pintle_schema::{Schema, json as typed_json};
use pintle_store::{ENCRYPTED, KeyMark, Object, Revision, Selectable};
use pintle_value::{Status, Str, Value, format_str, json};

/// A lease that is larger holds more than who has it.
const MAX_ESSENTIAL_LEASE: usize = 2048;

/// An object that is ready to be written.
#[derive(Clone, Debug)]
pub struct Encoded {
    pub(crate) key: String,
    pub(crate) data: Bytes,
    pub(crate) selectable: Selectable,
    key_mark: KeyMark,
    /// Whether a full store must still take it.
    pub(crate) is_essential: bool,
}

impl Encoded {
    /// How many bytes it takes.
    pub fn size(&self) -> usize {
        self.data.len()
    }

    /// Whether writing this over `stored` would change nothing.
    pub fn is_stored_as(&self, stored: &Object) -> bool {
        self.key_mark == stored.key_mark()
            && self.size() == stored.size()
            && self.data == *stored.data()
    }
}

/// Stored bytes that can be sent on without a tree. They lack the resourceVersion.
#[derive(Clone, Copy, Debug)]
pub enum Raw<'a> {
    /// A message of this schema, out of its envelope.
    Protobuf(&'static Schema, &'a [u8]),
    /// A custom object, in whichever version it was written, and neither pruned nor defaulted since.
    CustomJson(&'a [u8]),
}

pub(crate) struct Codec {
    pub resource: Arc<Resource>,
    pub prefix: Str,
    pub encoding: Encoding,
    /// Objects with a later revision were written by this release, and so have all its defaults.
    pub own_since: Revision,
    /// What selectors see of a message, from the first time that one is read for them.
    pub selected: OnceLock<Option<Excerpts<'static>>>,
}

impl Codec {
    pub fn encode(&self, object: &Value, key_mark: KeyMark) -> Encoded {
        let mut bare = object.clone();
        for field in ["resourceVersion", "selfLink"] {
            if object.metadata().get(field).is_some() {
                bare.metadata_mut().remove(field);
            }
        }
        let as_line = |mut text: Vec<u8>| {
            text.push(b'\n');
            text
        };
        let mut data = match self.encoding {
            Encoding::Protobuf(schema) => protobuf::encode_object(schema, &bare),
            Encoding::TypedJson(schema) => as_line(typed_json::to_vec(schema, &bare)),
            Encoding::CustomJson => as_line(json::to_vec(&bare)),
        };
        let namespace = if self.resource.is_namespaced {
            object.namespace()
        } else {
            ""
        };
        // It waits for the disk among many others, and the room that it was written in serves the next.
        if data.len() < data.capacity() / 2 {
            data.shrink_to_fit();
        }
        let (data_size, data) = (data.len(), Bytes::from(data));
        Encoded {
            key: pintle_store::key(namespace, object.name()),
            data,
            selectable: self.selectable(object),
            key_mark,
            is_essential: (self.prefix == "leases" && data_size <= MAX_ESSENTIAL_LEASE)
                || !object.metadata()["deletionTimestamp"].is_null(),
        }
    }

    /// A custom resource's selectable fields differ by version and change with its definition, so they are not kept.
    fn selectable(&self, object: &Value) -> Selectable {
        let fields = if self.resource.is_stored_as_written() {
            Vec::new()
        } else {
            self.resource.rules.field_values(object)
        };
        Selectable::new(
            object
                .labels()
                .iter()
                .map(|(key, value)| (key, value.text())),
            fields,
        )
    }

    pub fn index(&self, object: &Object) -> Selectable {
        match self
            .selected_parts(object)
            .map_or_else(|| self.decode(object), Ok)
        {
            Ok(decoded) => self.selectable(&decoded),
            Err(error) => {
                tracing::error!(%error, "selectors take an unreadable object to have no labels or fields");
                Selectable::default()
            }
        }
    }

    /// Only what selectors see of an object, if that can be read alone and needs no defaults.
    fn selected_parts(&self, object: &Object) -> Option<Value> {
        let (Encoding::Protobuf(schema), rules) = (self.encoding, &self.resource.rules) else {
            return None;
        };
        let is_known = rules.selectable_fields().is_empty() || !rules.field_parts().is_empty();
        if !is_known || !self.has_defaults(object) {
            return None;
        }
        let data = object.data();
        let message = self.own_envelope(&data)?.message;
        let plan = || Excerpts::new(schema, rules.field_parts()).ok();
        let mut parts = self
            .selected
            .get_or_init(plan)
            .as_ref()?
            .decode(message)
            .ok()?;
        let labels = protobuf::decode_field(schema, message, &["metadata", "labels"]).ok()?;
        parts.metadata_mut().set("labels", labels);
        Some(parts)
    }

    pub fn decode(&self, object: &Object) -> Result<Value, Status> {
        if let Some(decoded) = object.decoded().get() {
            return Ok(decoded.clone());
        }
        let mut decoded = self.parse(object)?;
        if !self.has_defaults(object) {
            self.fill_defaults(object, &mut decoded)?;
        }
        decoded
            .metadata_mut()
            .set("resourceVersion", format_str!("{}", object.revision()));
        Ok(decoded)
    }

    pub fn raw<'a>(&self, object: &Object, data: &'a [u8]) -> Option<Raw<'a>> {
        match self.encoding {
            Encoding::Protobuf(schema) => {
                let message = self.own_envelope(data)?.message;
                if !self.has_defaults(object) && object.is_complete().get().is_none() {
                    self.fill_defaults(object, &mut self.parse(object).ok()?)
                        .ok()?;
                }
                self.has_defaults(object)
                    .then_some(Raw::Protobuf(schema, message))
            }
            Encoding::CustomJson => data
                .starts_with(b"{")
                .then(|| Raw::CustomJson(data.trim_ascii_end())),
            Encoding::TypedJson(_) => None,
        }
    }

    pub fn field(&self, object: &Object, path: &[&str]) -> Result<Value, Status> {
        if let (None, Encoding::Protobuf(schema)) = (object.decoded().get(), self.encoding)
            && let data = object.data()
            && let Some(envelope) = self.own_envelope(&data)
        {
            return protobuf::decode_field(schema, envelope.message, path)
                .map_err(|error| self.unreadable(object, error));
        }
        let decoded = self.decode(object)?;
        Ok(path
            .iter()
            .fold(&decoded, |value, name| &value[*name])
            .clone())
    }

    fn stored_version(&self) -> &str {
        self.resource
            .storage
            .as_ref()
            .map_or("", |storage| &storage.api_version)
    }

    /// The envelope, unless another release stored the object in another version.
    fn own_envelope<'a>(&self, data: &'a [u8]) -> Option<Envelope<'a>> {
        Envelope::open(data)
            .ok()
            .filter(|envelope| envelope.api_version == self.stored_version())
    }

    /// Decodes protobuf by the schema of the version that it names, and converts it to the present storage version.
    fn parse_protobuf(&self, schema: &Schema, data: &[u8]) -> Result<Value, String> {
        let written = Envelope::open(data)
            .map_err(|error| error.to_string())?
            .api_version;
        if written == self.stored_version() {
            return protobuf::decode_object(schema, data, WrittenBy::Store)
                .map_err(|error| error.to_string());
        }
        let schema = pintle_api::schema_of(written, &self.resource.kind).unwrap_or(schema);
        let object = protobuf::decode_object(schema, data, WrittenBy::Store)
            .map_err(|error| error.to_string())?;
        self.resource
            .rules
            .convert(object, self.stored_version())
            .map_err(|status| status.message.to_string())
    }

    /// Rules default only their own version; for the others that is left to conversion.
    fn has_defaults(&self, object: &Object) -> bool {
        object.revision() > self.own_since
            || self.resource.is_stored_as_written()
            || !self.resource.is_storage_version()
            || object.is_complete().get() == Some(&true)
    }

    fn fill_defaults(&self, object: &Object, decoded: &mut Value) -> Result<(), Status> {
        let (rules, before) = (&self.resource.rules, decoded.clone());
        rules.default(decoded);
        rules
            .coerce(decoded)
            .map_err(|error| self.unreadable(object, error))?;
        object.is_complete().get_or_init(|| before == *decoded);
        Ok(())
    }

    fn parse(&self, object: &Object) -> Result<Value, Status> {
        let data = &*object.data();
        let parsed = match self.encoding {
            _ if data.starts_with(ENCRYPTED) => {
                Err("no provider in --encryption-provider-config can read it, or its KMS plugin is away".to_owned())
            }
            Encoding::CustomJson => json::parse_reply(data).map_err(|error| error.to_string()),
            Encoding::Protobuf(schema) | Encoding::TypedJson(schema) if data.starts_with(MAGIC) => {
                self.parse_protobuf(schema, data)
            }
            // kube-apiserver can be told to store anything as JSON.
            Encoding::Protobuf(schema) | Encoding::TypedJson(schema) => {
                typed_json::decode(schema, data).map_err(|error| error.to_string())
            }
        };
        parsed.map_err(|problem| self.unreadable(object, problem))
    }

    fn unreadable(&self, object: &Object, problem: impl std::fmt::Display) -> Status {
        Status::internal(format_args!(
            "the stored object {}/{} cannot be decoded: {problem}",
            self.prefix,
            object.key()
        ))
    }
}
