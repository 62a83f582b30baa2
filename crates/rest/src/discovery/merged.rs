//! Adds what peers serve to aggregated discovery, so that clients see one API whichever server they ask.

use pintle_value::Value;

/// Adds a peer's named groups. One that is new goes after the group that it follows there.
pub(super) fn add_groups(own: &mut Vec<Value>, theirs: &Value) {
    let mut next = 0;
    for group in theirs
        .items()
        .iter()
        .filter(|group| !group.name().is_empty())
    {
        let known = own.iter().position(|known| known.name() == group.name());
        match known {
            Some(at) => add_versions(&mut own[at], group),
            None => own.insert(next, group.clone()),
        }
        next = known.unwrap_or(next) + 1;
    }
}

fn add_versions(group: &mut Value, theirs: &Value) {
    if join(group, theirs, "versions", "version", add_resources) {
        group.at("versions").items_mut().sort_by(|left, right| {
            pintle_crd::compare_versions(left["version"].text(), right["version"].text())
        });
    }
}

fn add_resources(version: &mut Value, theirs: &Value) {
    join(
        version,
        theirs,
        "resources",
        "resource",
        |resource, theirs| {
            join(resource, theirs, "subresources", "subresource", add_verbs);
            add_verbs(resource, theirs);
        },
    );
}

fn add_verbs(own: &mut Value, theirs: &Value) {
    for verb in theirs["verbs"].items() {
        if !own["verbs"].items().contains(verb) {
            own.at("verbs").items_mut().push(verb.clone());
        }
    }
}

/// Joins two lists whose items are named by `key`, and keeps the names in order. Returns whether any was new.
fn join(
    own: &mut Value,
    theirs: &Value,
    list: &str,
    key: &str,
    merge: fn(&mut Value, &Value),
) -> bool {
    let before = own[list].items().len();
    for item in theirs[list].items() {
        let items = own.at(list).items_mut();
        match items.iter_mut().find(|known| known[key] == item[key]) {
            Some(known) => merge(known, item),
            None => {
                let at = items.partition_point(|known| known[key].text() < item[key].text());
                items.insert(at, item.clone());
            }
        }
    }
    own[list].items().len() > before
}

#[cfg(test)]
mod tests {
    use pintle_value::yaml;

    use super::*;

    #[test]
    fn a_peers_groups_versions_and_resources_take_their_places() {
        let [mut own, theirs, both] = [
            "[{metadata: {name: a}, versions: [{version: v1beta1, resources: [{resource: m, verbs: [get]}]}]},
              {metadata: {name: custom}}]",
            "[{metadata: {}}, {metadata: {name: a}, versions: [{version: v1}, {version: v1beta1, resources: [
                {resource: k}, {resource: m, verbs: [get, list], subresources: [{subresource: s}]}]}]},
              {metadata: {name: b}}]",
            "[{metadata: {name: a}, versions: [{version: v1}, {version: v1beta1, resources: [
                {resource: k}, {resource: m, verbs: [get, list], subresources: [{subresource: s}]}]}]},
              {metadata: {name: b}}, {metadata: {name: custom}}]",
        ]
        .map(|text| yaml::parse(text.as_bytes()).unwrap());
        for _ in 0..2 {
            add_groups(own.items_mut(), &theirs);
            assert_eq!(own, both);
        }
    }
}
