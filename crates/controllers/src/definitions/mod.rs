//! Serves the resources that CRDs define, keeps each CRD's status true, and empties one that is deleted.

mod cleanup;
mod converter;
mod in_force;
mod status;

use std::sync::Arc;

pub(crate) use in_force::PRIORITIES;
use pintle_directory::{CatchUp, Directory};
use pintle_kinds::Catalog;
use pintle_value::{Status, Str, Value};
use pintle_webhooks::Services;

use crate::queue::Queue;
use crate::setup::Setup;

/// `services` finds conversion webhooks.
pub fn install(
    setup: &mut Setup,
    catalog: Arc<Catalog>,
    directory: &Arc<Directory>,
    services: Services,
) -> Result<(), Status> {
    let (groups, deleted) = (Queue::<Str>::default(), Queue::<Str>::default());
    let queues = (groups.clone(), deleted.clone());
    let on_change = move |name: &str, crd: Option<&Value>| {
        queues
            .0
            .add(name.split_once('.').map_or("", |(_, group)| group).into());
        if crd.is_some_and(Value::is_terminating) {
            queues.1.add(name.into());
        }
    };
    let in_force = in_force::InForce::new(
        setup.registry(),
        catalog,
        directory.clone(),
        services,
        Box::new(on_change),
    )?;
    let in_force = Arc::new(in_force);
    let row = in_force.table.resource();
    directory.hook(&row.group, &row.plural, in_force.clone());
    directory.follow(Arc::downgrade(&(in_force.clone() as Arc<dyn CatchUp>)));
    setup.run(
        Arc::new(status::Statuses::new(
            in_force.clone(),
            setup.writer.clone(),
        )),
        groups,
    );
    setup.run(
        Arc::new(cleanup::Cleanup::new(
            in_force,
            directory.clone(),
            setup.writer.clone(),
        )),
        deleted,
    );
    Ok(())
}
