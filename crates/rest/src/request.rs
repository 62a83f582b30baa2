//! A request to a resource, with everything that it says read and checked.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use hyper::upgrade::OnUpgrade;
use pintle_directory::{Reuse, Served};
use pintle_pipeline::{Alteration, Pipeline, Submission, WriteOptions};
use pintle_registry::{Revision, Table};
use pintle_request::{Notes, RequestInfo, User};
use pintle_resource::Resource;
use pintle_value::selector::{FieldSelector, LabelSelector};
use pintle_value::{Status, Value};

use crate::reply::Renderer;

/// Who asks about what, and how they are to be answered.
pub(crate) struct Target<'a> {
    pub info: &'a RequestInfo,
    pub user: &'a User,
    pub notes: &'a Notes,
    /// The resource, which is the parent of a subresource.
    pub served: &'a Arc<Served>,
    /// For the kind that is exchanged: the resource's own, or a Scale, a Binding and so on.
    pub renderer: Renderer,
}

/// What is asked.
pub(crate) enum Action {
    Get(Freshness),
    List(ListOptions),
    Watch(ListOptions, Option<Handshake>),
    Create(Value, WriteOptions),
    Update(Alteration<'static>, WriteOptions),
    /// With its DeleteOptions.
    Delete(Value),
    DeleteCollection(ListOptions, Value),
}

impl<'a> Target<'a> {
    /// The namespace, which for a Namespace itself is none.
    pub fn namespace(&self) -> &'a str {
        if self.served.resource.is_namespaced {
            &self.info.namespace
        } else {
            ""
        }
    }

    /// The row of the kind that is exchanged.
    pub fn row(&self) -> &Arc<Resource> {
        &self.renderer.served.resource
    }

    /// The write that it makes.
    pub fn submission<'w>(
        &self,
        pipeline: &'w Pipeline,
        options: &'w WriteOptions,
    ) -> Submission<'w>
    where
        'a: 'w,
    {
        Submission {
            pipeline,
            served: self.served,
            user: self.user,
            notes: self.notes,
            namespace: self.namespace(),
            subresource: &self.info.subresource,
            names_object: self.info.names_object,
            options,
        }
    }
}

/// How recent a read has to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// It shows every acknowledged write.
    Latest,
    /// Whatever this server has will do.
    Any,
    NotOlderThan(Revision),
}

impl Freshness {
    /// Waits until the table is this recent.
    pub async fn reach(self, table: &Table) -> Result<(), Status> {
        match self {
            Freshness::Latest => table.sync().await,
            Freshness::Any => Ok(()),
            Freshness::NotOlderThan(revision) => table.reach(revision).await,
        }
    }

    pub fn reuse(self) -> Reuse {
        if self == Freshness::Latest {
            Reuse::Never
        } else {
            Reuse::Kept
        }
    }
}

/// What a list or a watch asks for.
pub(crate) struct ListOptions {
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub freshness: Freshness,
    /// Whether a list is to be at exactly its resourceVersion.
    pub is_exact: bool,
    pub limit: Option<usize>,
    pub continue_token: String,
    pub timeout: Option<Duration>,
    pub allows_bookmarks: bool,
    pub sends_initial_events: Option<bool>,
}

/// A watch's request to switch to WebSocket.
pub(crate) struct Handshake {
    pub upgrade: OnUpgrade,
    pub accept: HeaderValue,
    pub protocol: Option<HeaderValue>,
}
