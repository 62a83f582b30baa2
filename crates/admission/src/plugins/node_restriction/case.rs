//! One request of one node.

use pintle_api::core_v1::Pod;

use crate::plugins::prelude::*;

#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub context: &'a Context,
    pub node: &'a str,
    pub request: &'a Attributes<'a>,
    pub object: &'a Value,
}

impl Case<'_> {
    pub fn require(self, holds: bool, rule: &str) -> Verdict {
        self.request.refuse_if(
            self.object,
            (!holds).then(|| format!("node {:?} must {rule}", self.node)),
        )
    }

    pub async fn find(self, plural: &str, namespace: &str, name: &str) -> Result<Value, Status> {
        let table = self.context.registry.table("", plural)?;
        table.sync().await?;
        table
            .get(namespace, name)?
            .ok_or_else(|| Status::not_found(table.resource().group_resource(), name))
    }

    pub async fn own_pod(self, name: &str) -> Result<Value, Status> {
        let pod = self.find("pods", self.request.namespace, name).await?;
        self.require(
            Pod::new(&pod).spec().node_name() == self.node,
            "only act on pods that are bound to it",
        )
        .map(|()| pod)
    }
}
