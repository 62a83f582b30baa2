//! A record in etcd that lasts only while its server renews it. Other servers find it by that.

use std::time::Duration;

use pintle_api::Type;
use pintle_api::core_v1::Endpoints;
use pintle_schema::protobuf;
use pintle_store::{Collection, CollectionSpec, Store};
use pintle_value::{Status, Value};

const LIFE: Duration = Duration::from_secs(15);
pub(crate) const RENEWAL: Duration = Duration::from_secs(10);
/// A server that is stopping does not wait longer than this for a store that does not answer.
pub(crate) const FAREWELL: Duration = Duration::from_secs(2);

pub(crate) struct Heartbeat {
    /// Those of all servers.
    pub records: Collection,
    pub key: String,
    /// An Endpoints object, as kube-apiserver writes there.
    record: Value,
}

impl Heartbeat {
    /// `resource` is the name by which an encryption configuration knows the records.
    pub fn new(
        store: &Store,
        prefix: &str,
        resource: &str,
        key: String,
        mut record: Value,
    ) -> Self {
        let records = store.open(CollectionSpec {
            prefix: prefix.into(),
            resource: resource.into(),
            ttl: Some(LIFE),
            ..CollectionSpec::default()
        });
        record.set("apiVersion", "v1");
        record.set("kind", "Endpoints");
        Self {
            records,
            key,
            record,
        }
    }

    pub async fn renew(&self) -> Result<(), Status> {
        let Self {
            records,
            key,
            record,
        } = self;
        records.sync().await.map_err(Status::internal)?;
        let held = records.get(key).map(|held| held.revision());
        let data = protobuf::encode_object(Endpoints::SCHEMA, record);
        let write = records.put(key, held, data.into(), None).essential(true);
        records
            .commit(write)
            .await
            .map(drop)
            .map_err(Status::internal)
    }

    pub async fn withdraw(&self) -> Result<(), Status> {
        let Some(held) = self.records.get(&self.key) else {
            return Ok(());
        };
        let delete = self.records.delete(&self.key, held.revision(), None);
        self.records
            .commit(delete)
            .await
            .map(drop)
            .map_err(Status::internal)
    }
}
