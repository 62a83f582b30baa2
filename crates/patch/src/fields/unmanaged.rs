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

/// Takes them out of a set.
pub(super) fn strip(set: &mut FieldSet) {
    let is_among = |names: &[&str], step: &str| {
        step.strip_prefix("f:")
            .is_some_and(|name| names.contains(&name))
    };
    set.is_member = false;
    set.edit_children(|step, child| {
        child.is_member &= !is_among(AT_TOP, step);
        if step == "f:metadata" {
            child.edit_children(|step, at| at.is_member &= !is_among(IN_METADATA, step));
        }
    });
}
