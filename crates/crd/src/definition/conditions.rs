//! What a CRD's status should say: which names it gets, and whether it is served.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pintle_cel::Url;
use pintle_value::{Value, value};

/// Keeps a deleted CRD until its objects are gone.
pub const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
pub(super) const APPROVAL_ANNOTATION: &str = "api-approved.kubernetes.io";

/// The condition of this type in a status; null if there is none.
pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["conditions"]
        .items()
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&pintle_value::NULL)
}

/// Whether the CRD's resource is served.
pub fn is_established(crd: &Value) -> bool {
    condition(&crd["status"], "Established")["status"] == "True"
}

/// [`Value::set_condition`] for one that has a reason and a message.
pub fn set_condition(status: &mut Value, kind: &str, holds: bool, reason: &str, message: &str) {
    let truth = if holds { "True" } else { "False" };
    let condition = value!({"type": kind, "status": truth, "reason": reason, "message": message});
    status.set_condition(condition);
}

#[derive(PartialEq)]
pub(super) enum Approval {
    Missing,
    Approved,
    Waived,
    Invalid,
}

/// What the annotation says, if the CRD is in one of the groups that the Kubernetes project reserves.
pub(super) fn approval(crd: &Value) -> Option<Approval> {
    let group = crd["spec"]["group"].text();
    let is_within = |domain| {
        group
            .strip_suffix(domain)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    (is_within("k8s.io") || is_within("kubernetes.io")).then(|| {
        match crd.annotation(APPROVAL_ANNOTATION).unwrap_or("") {
            "" => Approval::Missing,
            text if text.starts_with("unapproved") => Approval::Waived,
            text if Url::parse(text).is_ok_and(|url| !url.host.is_empty()) => Approval::Approved,
            _ => Approval::Invalid,
        }
    })
}

/// The status that a CRD should have, given the accepted names of the other CRDs in its group.
pub fn settled_status(crd: &Value, taken: &[Value]) -> Value {
    let mut status = crd["status"].clone();
    let conflict = accept_names(&crd["spec"]["names"], status.at("acceptedNames"), taken);
    match &conflict {
        Some((reason, name)) => set_condition(
            &mut status,
            "NamesAccepted",
            false,
            reason,
            &format!("{name:?} is already in use"),
        ),
        None => set_condition(
            &mut status,
            "NamesAccepted",
            true,
            "NoConflicts",
            "no conflicts found",
        ),
    }
    match conflict {
        _ if is_established(crd) => {}
        Some(_) => set_condition(
            &mut status,
            "Established",
            false,
            "NotAccepted",
            "not all names are accepted",
        ),
        None if is_broken_bundle(
            &crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"],
        ) =>
        {
            set_condition(
                &mut status,
                "Established",
                false,
                "InvalidCABundle",
                "The conversion webhook CABundle is invalid",
            )
        }
        None => set_condition(
            &mut status,
            "Established",
            true,
            "InitialNamesAccepted",
            "the initial names have been accepted",
        ),
    }
    if let Some(approval) = approval(crd) {
        let (reason, verdict) = match approval {
            Approval::Approved => ("ApprovedAnnotation", "names the approval"),
            Approval::Waived => ("UnapprovedAnnotation", "says that the API is not approved"),
            Approval::Missing => ("MissingAnnotation", "is missing"),
            Approval::Invalid => (
                "InvalidAnnotation",
                "is neither a URL nor a text that starts with \"unapproved\"",
            ),
        };
        let message = format!("the annotation {APPROVAL_ANNOTATION} {verdict}");
        set_condition(
            &mut status,
            "KubernetesAPIApprovalPolicyConformant",
            approval == Approval::Approved,
            reason,
            &message,
        );
    }
    status
}

/// A name, or each of a list of names.
fn each_name(names: &Value) -> impl Iterator<Item = &str> {
    names
        .as_str()
        .into_iter()
        .chain(names.texts())
        .filter(|name| !name.is_empty())
}

/// Accepts each wanted name that is free. Returns the last conflict's reason, and the name.
fn accept_names<'a>(
    wanted: &'a Value,
    accepted: &mut Value,
    taken: &[Value],
) -> Option<(&'static str, &'a str)> {
    const RESOURCES: &[&str] = &["plural", "singular", "shortNames"];
    const KINDS: &[&str] = &["kind", "listKind"];
    let mut conflict = None;
    for (field, rivals, reason) in [
        ("plural", RESOURCES, "PluralConflict"),
        ("singular", RESOURCES, "SingularConflict"),
        ("shortNames", RESOURCES, "ShortNamesConflict"),
        ("kind", KINDS, "KindConflict"),
        ("listKind", KINDS, "ListKindConflict"),
    ] {
        let is_held =
            |name: &str, by: &Value, field: &str| each_name(&by[field]).any(|held| held == name);
        let is_taken = |name: &&str| {
            !is_held(name, accepted, field)
                && taken
                    .iter()
                    .any(|other| rivals.iter().any(|rival| is_held(name, other, rival)))
        };
        match each_name(&wanted[field]).find(is_taken) {
            Some(name) => conflict = Some((reason, name)),
            None => accepted.copy_field(field, wanted),
        }
    }
    accepted.copy_field("categories", wanted);
    conflict
}

pub(super) fn is_broken_bundle(bundle: &Value) -> bool {
    let bundle = BASE64_STANDARD.decode(bundle.text()).unwrap_or_default();
    !bundle.is_empty() && pintle_kinds::check_certificates(&bundle).is_err()
}
