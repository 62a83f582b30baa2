//! The namespaces and priority classes that every cluster has.

use std::sync::Arc;

use pintle_registry::Table;
use pintle_value::{Status, Value, value};

use crate::core::Core;
use crate::pipeline;
use crate::setup::Setup;

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

pub(crate) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let core = setup.core.clone();
    let namespaces = core.registry.table("", "namespaces")?;
    for name in SYSTEM_NAMESPACES {
        setup.seed(&namespaces, namespace(name)).await?;
    }
    if let Some(classes) = core.registry.find("scheduling.k8s.io", "priorityclasses") {
        for (name, value) in pintle_kinds::SYSTEM_PRIORITY_CLASSES {
            let description = "Reserved for the pods that a node or the cluster cannot do without.";
            let class =
                value!({"metadata": {"name": name}, "value": value, "description": description});
            setup.seed(&classes, class).await?;
        }
    }
    setup.run(keep_namespaces(core, namespaces));
    Ok(())
}

fn namespace(name: &str) -> Value {
    value!({"metadata": {"name": name}})
}

/// Admission protects the others, but `kube-node-lease` can be deleted, and kubelets need it back.
async fn keep_namespaces(core: Arc<Core>, namespaces: Table) {
    let mut seen = 0;
    loop {
        seen = namespaces.collection().changed(seen).await;
        for name in SYSTEM_NAMESPACES
            .into_iter()
            .filter(|name| namespaces.stored("", name).is_none())
        {
            let created = async {
                namespaces
                    .create(pipeline::seed(&core.serving(&namespaces), namespace(name)).await?)
                    .await
            };
            if let Some(status) = created
                .await
                .err()
                .filter(|status| !status.is_already_exists())
            {
                tracing::warn!("cannot create the namespace {name}: {status}");
            }
        }
    }
}
