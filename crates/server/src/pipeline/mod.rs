//! The one path that every write takes, whether a client or the server itself makes it.
//!
//! ```text
//! decode ▶ default ▶ track fields ▶ mutating admission ▶ hooks ▶ prepare ▶ validate ▶ validating admission ▶ commit
//! ```

mod admit;
mod change;
mod create;
mod decode;
mod delete;
mod delete_options;
mod hooks;
mod options;
mod stages;
mod update;

use std::sync::Arc;

pub(crate) use admit::Verb;
pub(crate) use change::{Change, PatchType};
pub(crate) use create::seed;
pub(crate) use decode::{decode_body, decode_bytes};
pub(crate) use delete::check_preconditions;
pub(crate) use delete::{FOREGROUND, ORPHAN};
pub(crate) use delete_options::decode_delete_options;
pub(crate) use hooks::{Hooks, Pending};
pub(crate) use options::{FieldValidation, WriteOptions, refuse_options};
use pintle_kinds::Resource;
use pintle_request::{Notes, User};
use pintle_value::{Status, Value};
pub(crate) use update::Projection;

use crate::core::Core;
use crate::reply::Item;
use crate::routes::Served;

/// The manager of the fields that the server itself sets. Clients know it by upstream's name.
pub(crate) const OWN_MANAGER: &str = "kube-apiserver";

/// One write to one resource.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub core: &'a Arc<Core>,
    pub served: &'a Arc<Served>,
    pub user: &'a User,
    pub notes: &'a Notes,
    /// Empty for a resource outside namespaces.
    pub namespace: &'a str,
    pub subresource: &'a str,
    /// Whether the URL has the object's name, which that of a POST to a collection does not.
    pub names_object: bool,
    pub options: &'a WriteOptions,
}

/// What a write came to.
pub(crate) struct Written {
    /// The object: as stored, or in a dry run as it would be.
    pub item: Item,
    /// Whether the write created it or, for a delete, removed it at once.
    pub is_definite: bool,
}

impl<'a> Operation<'a> {
    /// A write by the server itself.
    pub fn internal(
        core: &'a Arc<Core>,
        served: &'a Arc<Served>,
        namespace: &'a str,
    ) -> Operation<'a> {
        let own = &core.own;
        Operation {
            core,
            served,
            user: &own.user,
            notes: &own.notes,
            namespace,
            subresource: "",
            names_object: true,
            options: &own.options,
        }
    }

    pub fn resource(&self) -> &'a Arc<Resource> {
        &self.served.resource
    }

    /// The tree of what a write returned.
    pub async fn read(&self, item: Item) -> Result<Value, Status> {
        match item {
            Item::Stored(stored, _) => self.served.read(&stored).await,
            Item::Tree(object) => Ok(object),
        }
    }
}

/// What the server's own writes are made with.
pub(crate) struct Own {
    user: User,
    notes: Notes,
    options: WriteOptions,
}

impl Default for Own {
    fn default() -> Own {
        let options = WriteOptions::new(OWN_MANAGER, &Value::Null);
        Own {
            user: User::api_server(),
            notes: Notes::default(),
            options,
        }
    }
}
