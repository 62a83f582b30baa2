//! Keeps an owner's EndpointSlices, with as few writes as it can.

use std::collections::BTreeMap;

use pintle_value::{Status, Str, Value, value};

use crate::cluster::{Client, Kind, Turn, controlled_by};

const SLICE_SIZE: usize = 100;
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

/// Endpoints that have the same family and ports.
pub(super) struct Group {
    pub family: &'static str,
    pub ports: Value,
    /// By address.
    pub endpoints: BTreeMap<Str, Value>,
}

/// Puts an endpoint into its group.
pub(super) fn add(groups: &mut Vec<Group>, ports: Value, endpoint: Value) {
    let address = Str::from(endpoint["addresses"][0].text());
    let family = if address.contains(':') {
        "IPv6"
    } else {
        "IPv4"
    };
    match groups
        .iter_mut()
        .find(|group| group.family == family && group.ports == ports)
    {
        Some(group) => drop(group.endpoints.insert(address, endpoint)),
        None => groups.push(Group {
            family,
            ports,
            endpoints: [(address, endpoint)].into(),
        }),
    }
}

/// `manager` is the controller's name. An endpoint stays in the slice that it is in. A group without endpoints gets one empty slice.
pub(super) async fn keep(
    turn: &Turn<'_>,
    manager: &str,
    owner: &Value,
    labels: &Value,
    groups: Vec<Group>,
) -> Result<(), Status> {
    let (client, mark) = (
        Client::controller(turn.cluster, manager),
        format!("{manager}.k8s.io"),
    );
    let mut unused = turn.dependents(Kind::EndpointSlice, owner.uid())?;
    unused.retain(|slice| slice.label(MANAGED_BY) == Some(&mark) && !slice.is_terminating());
    let mut labels = labels.clone();
    labels.set(MANAGED_BY, &mark);
    labels.set("kubernetes.io/service-name", owner.name());
    for Group {
        family,
        ports,
        mut endpoints,
    } in groups
    {
        let wants_placeholder = endpoints.is_empty();
        let is_alike = |slice: &mut Value| {
            slice["addressType"] == family
                && (slice["ports"].items() == ports.items()
                    || slice["endpoints"].is_zero()
                    || wants_placeholder)
        };
        let mut slices = Vec::new();
        for slice in unused.extract_if(.., is_alike) {
            let kept = slice["endpoints"]
                .items()
                .iter()
                .filter_map(|it| endpoints.remove(it["addresses"][0].text()));
            slices.push((Vec::from_iter(kept), Some(slice)));
        }
        let mut rest = endpoints.into_values().peekable();
        for (members, _) in &mut slices {
            members.extend(rest.by_ref().take(SLICE_SIZE.saturating_sub(members.len())));
        }
        while rest.peek().is_some() || slices.is_empty() {
            slices.push((rest.by_ref().take(SLICE_SIZE).collect(), None));
        }
        for (position, (members, known)) in slices.into_iter().enumerate() {
            if members.is_empty() && !(wants_placeholder && position == 0) {
                unused.extend(known);
                continue;
            }
            let mut slice = known.clone().unwrap_or_else(|| {
                let prefix = format!("{}-", owner.name());
                value!({"metadata": {"namespace": owner.namespace(), "generateName": prefix, "ownerReferences": [controlled_by(owner)]}, "addressType": family})
            });
            slice.metadata_mut().set("labels", &labels);
            slice.set_or_remove("ports", &ports);
            slice.set_or_remove("endpoints", members);
            match known {
                Some(known) => drop(client.replace(&known, slice, "").await?),
                None => drop(client.create(Kind::EndpointSlice, slice).await?),
            }
        }
    }
    for slice in &unused {
        client.delete(slice).await?;
    }
    Ok(())
}
