//! The fields that nobody manages. What lies below them may be managed.

use super::set::FieldSet;

pub(super) const AT_TOP: &[&str] = &["apiVersion", "kind", "metadata"];
pub(super) const IN_METADATA: &[&str] = &[
    "name",
    "namespace",
    "creationTimestamp",
    "selfLink",
    "uid",
    "generation",
    "managedFields",
    "resourceVersion",
];

/// Takes them out of a set, and returns those that it had.
pub(super) fn strip(set: &mut FieldSet) -> FieldSet {
    set.is_member = false;
    take(set, AT_TOP)
}

fn take(set: &mut FieldSet, names: &[&str]) -> FieldSet {
    let mut taken = FieldSet::default();
    set.edit_children(|step, child| {
        let name = step.strip_prefix("f:");
        if let Some(name) = name.filter(|name| names.contains(name)) {
            let mut below = match name {
                "metadata" => take(child, IN_METADATA),
                _ => FieldSet::default(),
            };
            below.is_member = std::mem::take(&mut child.is_member);
            taken.push(|| step.into(), below);
        }
    });
    taken
}
