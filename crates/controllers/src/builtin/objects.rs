//! The system's namespaces, priority classes and roles.

use pintle_auth::{RBAC_GROUP, bootstrap};
use pintle_kinds::Catalog;
use pintle_value::{Status, value};

use crate::fixtures::{Fixture, Upkeep};
use crate::setup::Setup;

pub(crate) const SYSTEM_NAMESPACES: [&str; 4] =
    ["default", "kube-node-lease", "kube-public", "kube-system"];

pub(super) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let registry = setup.registry();
    let namespaces = registry.table("", "namespaces")?;
    // Admission protects the others, but `kube-node-lease` can be deleted, and kubelets need it back.
    for name in SYSTEM_NAMESPACES {
        setup
            .keep(Fixture::new(
                &namespaces,
                value!({"metadata": {"name": name}}),
                Upkeep::Remade,
            ))
            .await?;
    }
    if let Some(classes) = registry.find("scheduling.k8s.io", "priorityclasses") {
        for (name, value) in pintle_kinds::SYSTEM_PRIORITY_CLASSES {
            let description = "Reserved for the pods that a node or the cluster cannot do without.";
            let class =
                value!({"metadata": {"name": name}, "value": value, "description": description});
            setup
                .keep(Fixture::new(&classes, class, Upkeep::AtStart))
                .await?;
        }
    }
    Ok(())
}

/// Creates RBAC's bootstrap policy, and gives back to it at each start what has been taken away.
pub(super) async fn install_roles(setup: &mut Setup, catalog: &Catalog) -> Result<(), Status> {
    let registry = setup.registry();
    for wanted in bootstrap::objects(catalog.features()) {
        let table = registry.table(RBAC_GROUP, &format!("{}s", wanted.kind().to_lowercase()))?;
        let fixture = Fixture::new(&table, wanted, Upkeep::AtStart).mended_by(|stored, wanted| {
            bootstrap::repaired(stored, wanted)
                .into_iter()
                .for_each(|repaired| *stored = repaired)
        });
        setup.keep(fixture).await?;
    }
    Ok(())
}

/// Lets the user that the server is to kubelets use their API.
pub async fn bind_kubelet_client(setup: &mut Setup, user: &str) -> Result<(), Status> {
    let binding = value!({
        "metadata": {"name": user},
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "system:kubelet-api-admin"},
        "subjects": [{"apiGroup": RBAC_GROUP, "kind": "User", "name": user}],
    });
    let table = setup.registry().table(RBAC_GROUP, "clusterrolebindings")?;
    setup
        .keep(Fixture::new(&table, binding, Upkeep::AtStart))
        .await
}
