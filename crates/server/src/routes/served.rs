//! A row together with its table.

use std::sync::Arc;

use pintle_kinds::Resource;
use pintle_patch::{Converted, Versions};
use pintle_registry::{Object, Revision, Table};
use pintle_request::BoxFuture;
use pintle_value::{Status, Value};

use crate::pipeline::Hooks;

/// Converts objects between versions where that takes I/O, in place of the row's own rule.
pub(crate) trait Converter: Send + Sync {
    /// Converts all the objects, keeping their order. Some may be in that version already.
    fn convert<'a>(
        &'a self,
        objects: Vec<Value>,
        api_version: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Status>>;
}

/// One version of one resource, ready to serve.
#[derive(Clone)]
pub(crate) struct Served {
    pub resource: Arc<Resource>,
    /// `None` for a resource that is only answered.
    pub table: Option<Table>,
    /// Every version of it, whether served or not.
    pub versions: Arc<[Arc<Resource>]>,
    pub converter: Option<Arc<dyn Converter>>,
    /// Custom objects stored later than this are pruned and defaulted as the present definition says.
    pub current_since: Revision,
    /// The verbs that discovery lists. They are fewer than the row's while its definition is being deleted.
    pub listed_verbs: &'static [&'static str],
    /// What its writes do beyond the row's rules, outermost first.
    pub hooks: Vec<Arc<dyn Hooks>>,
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
            converter: None,
            current_since: 0,
            hooks: Vec::new(),
        }
    }

    pub fn table(&self) -> Result<&Table, Status> {
        self.table
            .as_ref()
            .ok_or_else(|| Status::method_not_allowed(self.resource.group_resource(), "storage"))
    }

    /// A stored object in this version.
    pub async fn read(&self, stored: &Object) -> Result<Value, Status> {
        match self.converter {
            Some(_) => {
                self.convert_with_io(self.table()?.decode(stored)?, &self.resource.api_version)
                    .await
            }
            None => self.read_without_io(stored),
        }
    }

    /// [`Served::read`] for a resource without a converter.
    pub fn read_without_io(&self, stored: &Object) -> Result<Value, Status> {
        let object = self.table()?.decode(stored)?;
        let resource = &self.resource;
        if object.api_version() == resource.api_version && stored.revision() > self.current_since {
            return Ok(object);
        }
        resource.rules.convert(object, &resource.api_version)
    }

    /// An object in another version.
    pub async fn to_version(&self, object: Value, api_version: &str) -> Result<Value, Status> {
        match self.converter {
            _ if object.api_version() == api_version => Ok(object),
            Some(_) => self.convert_with_io(object, api_version).await,
            None => self.resource.rules.convert(object, api_version),
        }
    }

    async fn convert_with_io(&self, object: Value, api_version: &str) -> Result<Value, Status> {
        let Some(converter) = &self.converter else {
            return Ok(object);
        };
        converter
            .convert(vec![object], api_version)
            .await?
            .pop()
            .ok_or_else(|| Status::internal("a conversion gave no object"))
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
            object = self.to_version(object, api_version).await?;
            Ok(Some((object, version.schema())))
        })
    }
}
