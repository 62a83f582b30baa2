//! A row together with its table.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use parking_lot::Mutex;
use pintle_crd::Definition;
use pintle_patch::{Converted, Versions};
use pintle_registry::{Object, Raw, Revision, Table};
use pintle_resource::Resource;
use pintle_value::{Status, Value, format_str, json};

use crate::conversions::{Conversions, Reuse};
use crate::hook::WriteHook;
use crate::item::Item;

/// One version of one resource, ready to serve.
#[derive(Clone)]
pub struct Served {
    /// Its row.
    pub resource: Arc<Resource>,
    /// `None` for a resource that is only answered.
    pub table: Option<Table>,
    /// Every version of it, whether served or not.
    pub versions: Arc<[Arc<Resource>]>,
    /// The CRD that it comes from.
    pub definition: Option<Arc<Definition>>,
    /// Set if a webhook converts between its versions.
    pub conversions: Option<Arc<Conversions>>,
    /// The row of what its `scale` subresource exchanges, if that is not the ordinary Scale.
    pub scale: Option<Arc<Resource>>,
    /// Custom objects stored later than this are pruned and defaulted as the present definition says.
    pub current_since: Revision,
    /// The earlier ones that have been found to be so too, by revision and the hash of their key.
    pub found_current: Arc<Mutex<HashSet<(Revision, u64)>>>,
    /// The verbs that discovery lists. They are fewer than the row's while its definition is being deleted.
    pub listed_verbs: &'static [&'static str],
    /// What its writes do beyond the row's rules, outermost first.
    pub hooks: Vec<Arc<dyn WriteHook>>,
}

impl Served {
    /// A resource that needs nothing but its rows.
    pub fn new(
        resource: Arc<Resource>,
        table: Option<Table>,
        versions: Arc<[Arc<Resource>]>,
    ) -> Served {
        Served {
            listed_verbs: resource.verbs,
            resource,
            table,
            versions,
            definition: None,
            conversions: None,
            scale: None,
            current_since: 0,
            found_current: Arc::default(),
            hooks: Vec::new(),
        }
    }

    /// Its table, or a 405.
    pub fn table(&self) -> Result<&Table, Status> {
        self.table
            .as_ref()
            .ok_or_else(|| Status::method_not_allowed(self.resource.group_resource(), "storage"))
    }

    /// Whether a stored object is known to need no pruning or defaults.
    pub fn is_current(&self, stored: &Object) -> bool {
        stored.revision() > self.current_since || {
            let found = self.found_current.lock();
            found.contains(&(stored.revision(), found.hasher().hash_one(stored.key())))
        }
    }

    /// A stored object in this version.
    pub async fn read(&self, stored: &Object) -> Result<Value, Status> {
        match self
            .conversions
            .as_ref()
            .filter(|_| !self.is_in_own_version(stored))
        {
            Some(conversions) => {
                let object = self.table()?.decode(stored)?;
                Box::pin(conversions.of_tree(object, &self.resource.api_version)).await
            }
            None => self.read_without_io(stored),
        }
    }

    fn read_without_io(&self, stored: &Object) -> Result<Value, Status> {
        let (resource, object) = (&self.resource, self.table()?.decode(stored)?);
        if object.api_version() != resource.api_version {
            return resource.rules.convert(object, &resource.api_version);
        }
        if self.is_current(stored) {
            return Ok(object);
        }
        let refreshed = resource
            .rules
            .convert(object.clone(), &resource.api_version)?;
        if refreshed == object {
            let mut found = self.found_current.lock();
            let key = found.hasher().hash_one(stored.key());
            found.insert((stored.revision(), key));
        }
        Ok(refreshed)
    }

    /// Whether a custom object's text begins with this `apiVersion`.
    fn is_in_own_version(&self, stored: &Object) -> bool {
        let data = stored.data();
        let Some(Raw::CustomJson(text)) = self
            .table
            .as_ref()
            .and_then(|table| table.raw(stored, &data))
        else {
            return false;
        };
        [r#"{"apiVersion":""#, &self.resource.api_version, "\""]
            .iter()
            .try_fold(text, |rest, part| rest.strip_prefix(part.as_bytes()))
            .is_some()
    }

    /// Does the conversions that take I/O. [`Served::tree`] does the others.
    pub async fn convert(&self, items: &mut [Item], reuse: Reuse) -> Result<(), Status> {
        let Some(conversions) = &self.conversions else {
            return Ok(());
        };
        let (mut places, mut objects) = (Vec::new(), Vec::new());
        for item in items {
            if let Item::Stored(object, revision) = item
                && !self.is_in_own_version(object)
            {
                objects.push(object.clone());
                places.push((*revision, item));
            }
        }
        let (table, api_version) = (self.table()?, &self.resource.api_version);
        let texts = Box::pin(conversions.of_stored(table, &objects, api_version, reuse)).await?;
        for ((revision, item), text) in places.into_iter().zip(texts) {
            *item = Item::Converted(text, revision);
        }
        Ok(())
    }

    /// The tree of an item that [`Served::convert`] has seen.
    pub fn tree(&self, item: &Item) -> Result<Value, Status> {
        let (mut tree, revision) = match item {
            Item::Tree(object) => return Ok(object.clone()),
            Item::Stored(object, revision) if *revision == object.revision() => {
                return self.read_without_io(object);
            }
            Item::Stored(object, revision) => (self.read_without_io(object)?, revision),
            Item::Converted(text, revision) => {
                (json::parse(text).map_err(Status::internal)?, revision)
            }
        };
        tree.metadata_mut()
            .set("resourceVersion", format_str!("{revision}"));
        Ok(tree)
    }

    /// The tree of any item.
    pub async fn read_item(&self, item: &Item) -> Result<Value, Status> {
        match item {
            Item::Stored(stored, _) => self.read(stored).await,
            _ => self.tree(item),
        }
    }

    /// An object in another version.
    pub async fn to_version(&self, object: Value, api_version: &str) -> Result<Value, Status> {
        match &self.conversions {
            _ if object.api_version() == api_version => Ok(object),
            Some(conversions) => Box::pin(conversions.of_tree(object, api_version)).await,
            None => self.resource.rules.convert(object, api_version),
        }
    }
}

impl Versions for Served {
    fn convert<'a>(&'a self, mut object: Value, api_version: &'a str) -> Converted<'a> {
        Box::pin(async move {
            let Some(version) = self
                .versions
                .iter()
                .find(|version| version.api_version == api_version)
            else {
                return Ok(None);
            };
            // The empty object that a create is compared with has no type yet.
            if object.api_version().is_empty() {
                return Ok(Some((version.schema().zero(), version.schema())));
            }
            object = match &self.conversions {
                _ if object.api_version() == api_version => object,
                Some(conversions) => {
                    conversions
                        .converter
                        .convert_as_it_is(object, api_version)
                        .await?
                }
                None => self.resource.rules.convert_as_it_is(object, api_version)?,
            };
            Ok(Some((object, version.schema())))
        })
    }
}
