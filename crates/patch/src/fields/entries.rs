//! The entries of `metadata.managedFields`.

use std::sync::OnceLock;

use pintle_value::time::Time;
use pintle_value::{Map, Str, Value};

use super::set::FieldSet;

/// How many updaters an object remembers before the oldest are lumped together.
const MAX_UPDATERS: usize = 10;
const ANCIENT_CHANGES: &str = "ancient-changes";

/// One manager's fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub manager: Str,
    pub is_applied: bool,
    pub api_version: Str,
    pub subresource: Str,
    /// RFC 3339 in UTC, which sorts as text. Empty if it has none.
    pub time: Str,
    /// Unset until `spelling` is needed: most writes touch one manager of several.
    fields: OnceLock<FieldSet>,
    /// `fields` as it was read, until it changes.
    spelling: Option<Value>,
    /// The whole entry as it was read. It stands until the fields or the time change.
    source: Value,
}

impl Entry {
    pub fn new(manager: &str, is_applied: bool, api_version: &str, subresource: &str) -> Entry {
        Entry {
            manager: manager.into(),
            is_applied,
            api_version: api_version.into(),
            subresource: subresource.into(),
            fields: FieldSet::default().into(),
            ..Entry::default()
        }
    }

    /// The manager, having just written these fields, which are a `FieldsV1` that is not empty.
    pub fn having(mut self, spelling: Value) -> Entry {
        (self.fields, self.spelling) = (OnceLock::new(), Some(spelling));
        self.touch();
        self
    }

    fn read(entry: &Value, is_stored: bool) -> Option<Entry> {
        let is_applied = match entry["operation"].text() {
            "Apply" => true,
            "Update" => false,
            _ => return None,
        };
        if entry.api_version().is_empty() || entry["fieldsType"] != "FieldsV1" {
            return None;
        }
        let spelling = entry.get("fieldsV1").filter(|fields| !fields.is_null());
        let fields = match spelling {
            Some(Value::Raw(text)) if is_stored && is_plain(text) => OnceLock::new(),
            _ => parse(spelling)?.into(),
        };
        let identity = Entry::new(
            entry["manager"].text(),
            is_applied,
            entry.api_version(),
            entry["subresource"].text(),
        );
        Some(Entry {
            time: entry["time"].text().into(),
            fields,
            spelling: spelling.cloned(),
            source: entry.clone(),
            ..identity
        })
    }

    fn to_value(&self) -> Value {
        if self.spelling.is_some() && self.source["time"] == self.time.as_str() {
            return self.source.clone();
        }
        let fields = [
            ("apiVersion", Value::from(&self.api_version)),
            ("fieldsType", "FieldsV1".into()),
            (
                "fieldsV1",
                self.spelling
                    .clone()
                    .unwrap_or_else(|| self.fields().to_value()),
            ),
            ("manager", Value::from(&self.manager)),
            (
                "operation",
                if self.is_applied { "Apply" } else { "Update" }.into(),
            ),
            ("subresource", Value::from(&self.subresource)),
            ("time", Value::from(&self.time)),
        ];
        fields
            .into_iter()
            .filter(|(_, value)| *value != "")
            .collect::<Map>()
            .into()
    }

    /// Whether both are the same manager's. An applier is the same in every version; an updater is not.
    pub fn is(&self, other: &Entry) -> bool {
        (&self.manager, self.is_applied, &self.subresource)
            == (&other.manager, other.is_applied, &other.subresource)
            && (self.is_applied || self.api_version == other.api_version)
    }

    pub fn fields(&self) -> &FieldSet {
        self.fields
            .get_or_init(|| parse(self.spelling.as_ref()).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.fields.get().is_some_and(FieldSet::is_empty)
    }

    /// Changes its fields. `change` says whether it did.
    pub fn edit(&mut self, change: impl FnOnce(&mut FieldSet) -> bool) {
        self.fields();
        if self.fields.get_mut().is_some_and(change) {
            self.spelling = None;
        }
    }

    pub fn set_fields(&mut self, fields: FieldSet) {
        (self.fields, self.spelling) = (fields.into(), None);
    }

    pub fn add(&mut self, fields: &FieldSet) {
        // Most writes change only what their manager has already.
        if self.unread().and_then(|text| fields.count_in(text)) != Some(fields.len()) {
            self.edit(|own| {
                own.add(fields);
                true
            });
        }
    }

    /// Those of `fields` that it has.
    pub fn share_of(&self, fields: &FieldSet) -> FieldSet {
        match self.may_have_any(fields) {
            true => self.fields().intersection(fields),
            false => FieldSet::default(),
        }
    }

    pub fn subtract(&mut self, fields: &FieldSet) {
        if self.may_have_any(fields) {
            self.edit(|own| own.subtract(fields));
        }
    }

    fn may_have_any(&self, fields: &FieldSet) -> bool {
        self.unread()
            .is_none_or(|text| fields.may_meet(text) && fields.count_in(text) != Some(0))
    }

    fn unread(&self) -> Option<&str> {
        match (self.fields.get(), &self.spelling) {
            (None, Some(Value::Raw(text))) => Some(text),
            _ => None,
        }
    }

    pub fn touch(&mut self) {
        self.time = Time::now().to_rfc3339();
    }
}

fn parse(spelling: Option<&Value>) -> Option<FieldSet> {
    let mut fields = spelling.map_or(Some(FieldSet::default()), FieldSet::read)?;
    fields.is_member = false;
    Some(fields)
}

/// Whether a `FieldsV1` has a field, and spells letters as themselves.
fn is_plain(text: &str) -> bool {
    text.starts_with("{\"f:") && !text.contains("\\u")
}

/// All the managers of an object.
#[derive(Debug, Default)]
pub(crate) struct Entries(pub Vec<Entry>);

impl Entries {
    /// Reads an object's entries; `None` if any is malformed.
    pub fn of(object: &Value) -> Option<Entries> {
        Entries::read(object, false)
    }

    /// The same for an object from the store, whose fields were checked when they were written.
    pub fn of_stored(object: &Value) -> Option<Entries> {
        Entries::read(object, true)
    }

    fn read(object: &Value, is_stored: bool) -> Option<Entries> {
        let entries = object.metadata()["managedFields"].items().iter();
        let entries = entries.map(|entry| Entry::read(entry, is_stored));
        entries.collect::<Option<_>>().map(Entries)
    }

    /// Removes and returns the entry of the same manager as `identity`.
    pub fn take(&mut self, identity: &Entry) -> Option<Entry> {
        self.0.extract_if(.., |entry| entry.is(identity)).last()
    }

    /// Lumps the oldest updaters together, version by version, until few enough are left.
    pub fn cap(&mut self) {
        let mut excess = self
            .0
            .iter()
            .filter(|entry| !entry.is_applied)
            .count()
            .saturating_sub(MAX_UPDATERS);
        if excess == 0 {
            return;
        }
        self.0
            .sort_by(|left, right| (&left.time, &left.manager).cmp(&(&right.time, &right.manager)));
        let (mut kept, mut oldest) = (Vec::new(), Vec::<Entry>::new());
        for entry in std::mem::take(&mut self.0) {
            match oldest
                .iter_mut()
                .find(|lump| lump.api_version == entry.api_version)
            {
                _ if entry.is_applied || excess == 0 => kept.push(entry),
                None => oldest.push(entry),
                Some(lump) => {
                    lump.add(entry.fields());
                    (lump.manager, lump.subresource, lump.time) =
                        (ANCIENT_CHANGES.into(), Str::default(), entry.time);
                    lump.source = Value::Null;
                    excess -= 1;
                }
            }
        }
        for lump in &mut oldest {
            kept.extract_if(.., |entry| entry.is(lump))
                .collect::<Vec<_>>()
                .iter()
                .for_each(|twin| lump.add(twin.fields()));
        }
        self.0 = kept.into_iter().chain(oldest).collect();
    }

    /// Writes the entries that have any fields into an object: appliers first, then by time.
    pub fn store(mut self, object: &mut Value) {
        fn rank(entry: &Entry) -> (bool, &str, &str, &str, &str) {
            (
                !entry.is_applied,
                &entry.time,
                &entry.manager,
                &entry.api_version,
                &entry.subresource,
            )
        }
        self.0.retain(|entry| !entry.is_empty());
        self.0.sort_by(|left, right| rank(left).cmp(&rank(right)));
        object.metadata_mut().set_or_remove(
            "managedFields",
            self.0.iter().map(Entry::to_value).collect::<Value>(),
        );
    }
}

/// Whether an object's `managedFields` can be read.
pub fn has_valid_managers(object: &Value) -> bool {
    Entries::of(object).is_some()
}

/// Gives `new` the `managedFields` of `old` if only their times set the two objects apart, so that the write is no change.
pub fn keep_times_if_unchanged(old: &Value, new: &mut Value) {
    fn same_but(key: &str, left: &Value, right: &Value) -> bool {
        left.fields()
            .iter()
            .filter(|(name, _)| *name != key)
            .eq(right.fields().iter().filter(|(name, _)| *name != key))
    }
    fn by_manager(object: &Value) -> Vec<&Value> {
        let mut entries = Vec::from_iter(object.metadata()["managedFields"].items());
        entries.sort_by_cached_key(|&entry| {
            ["manager", "operation", "apiVersion", "subresource"].map(|key| entry[key].text())
        });
        entries
    }
    if !same_but("metadata", old, new) || !same_but("managedFields", old.metadata(), new.metadata())
    {
        return;
    }
    let (before, after) = (by_manager(old), by_manager(new));
    if before.len() == after.len()
        && std::iter::zip(before, after).all(|(entry, other)| same_but("time", entry, other))
    {
        new.metadata_mut()
            .copy_field("managedFields", old.metadata());
    }
}
