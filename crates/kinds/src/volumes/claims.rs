//! PersistentVolumeClaims.

use pintle_api::core_v1::*;

use super::defaults::default_claim_spec;
use crate::prelude::*;
use crate::resources::{is_native, round_up, warn_of_fractional_bytes};
use crate::selectors::validate_selector;

const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const ACCESS_MODES: [(&str, &str); 4] = [
    ("ReadWriteOnce", "RWO"),
    ("ReadOnlyMany", "ROX"),
    ("ReadWriteMany", "RWX"),
    ("ReadWriteOncePod", "RWOP"),
];
const RESIZE_STATES: &[&str] = &[
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
    "NodeResizePending",
];

pub(crate) fn row() -> Row {
    Kind::<PersistentVolumeClaim>::namespaced("persistentvolumeclaims")
        .short_names(&["pvc"])
        .returns_deleted()
        .defaults(default_claim)
        .prepare(prepare)
        .validate(|claim, errors| validate_claim_spec(claim.spec(), errors))
        .validate_update_with(validate_update)
        .warn(|claim, warnings| {
            warn_of_class_annotation(claim.metadata(), warnings);
            warn_of_claim_spec(claim.spec(), warnings);
        })
        .status()
        .validate(validate_status)
        .column("Status", |claim| {
            if claim.tree().is_terminating() {
                "Terminating"
            } else {
                claim.status().phase().get()
            }
            .into()
        })
        .column("Volume", |claim| claim.spec().volume_name().get().into())
        .column("Capacity", |claim| {
            if_bound(
                claim,
                claim.status().capacity().at("storage").get().to_string(),
            )
        })
        .column("Access Modes", |claim| {
            if_bound(claim, access_modes_text(claim.status().access_modes()))
        })
        .column("StorageClass", |claim| {
            class_of(claim.metadata(), claim.spec().storage_class_name())
        })
        .column("VolumeAttributesClass", |claim| {
            claim
                .spec()
                .volume_attributes_class_name()
                .opt()
                .unwrap_or("<unset>")
                .into()
        })
        .age()
        .wide("VolumeMode", |claim| {
            claim.spec().volume_mode().opt().unwrap_or("<unset>").into()
        })
        .row()
}

pub(crate) fn default_claim(mut claim: PersistentVolumeClaimMut<'_>) {
    default_claim_spec(claim.spec());
    claim.status().phase().default_if_zero("Pending");
    round_up(claim.status().capacity());
    round_up(claim.status().allocated_resources());
}

/// Keeps `dataSource` and its successor `dataSourceRef` the same.
fn prepare(
    mut claim: PersistentVolumeClaimMut<'_>,
    old: Option<PersistentVolumeClaim<'_>>,
    context: &Circumstances<'_>,
) {
    claim.status().phase().default_if_zero("Pending");
    let mut spec = claim.spec();
    let old = old.map_or_else(View::absent, PersistentVolumeClaim::spec);
    if !context.has(Gate::CrossNamespaceVolumeDataSource)
        && !spec.view().data_source_ref().namespace().is_empty()
        && !old.data_source_ref().is_set()
    {
        spec.data_source_ref().clear();
    }
    let (source, reference) = (spec.view().data_source(), spec.view().data_source_ref());
    // The older field has always ignored the kinds that it does not know.
    let is_known = matches!(
        (source.api_group().get(), source.kind().get()),
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
    );
    match (
        source.present().map(Value::from),
        reference.present().map(Value::from),
    ) {
        (Some(_), None) if !is_known && !old.data_source().is_set() => spec.data_source().clear(),
        (Some(source), None) => spec.data_source_ref().set(source),
        (None, Some(mut reference)) if reference["namespace"].is_zero() => {
            reference.remove("namespace");
            spec.data_source().set(reference);
        }
        _ => {}
    }
}

pub(super) fn validate_access_modes<'a>(modes: List<'a, Text<'a>>, errors: &mut FieldErrors) {
    let known = ACCESS_MODES.map(|(mode, _)| mode);
    errors.require(modes);
    modes
        .texts()
        .for_each(|mode| errors.one_of_at(modes, mode, &known));
    if modes.contains("ReadWriteOncePod") && known[..3].iter().any(|mode| modes.contains(mode)) {
        errors.forbidden(
            modes,
            "may not use ReadWriteOncePod with other access modes",
        );
    }
}

pub(crate) fn validate_claim_spec(spec: PersistentVolumeClaimSpec<'_>, errors: &mut FieldErrors) {
    validate_access_modes(spec.access_modes(), errors);
    validate_selector(spec.selector(), errors);
    match spec.resources().requests().at("storage").opt() {
        None => errors.required(spec.resources().field_path().key("storage"), ""),
        Some(size) if size.sign() <= 0 => errors.invalid(
            spec.resources().field_path().key("storage"),
            size.to_string(),
            "must be greater than zero",
        ),
        Some(_) => {}
    }
    errors.check_filled(spec.storage_class_name(), names::dns_subdomain);
    errors.check_filled(spec.volume_attributes_class_name(), names::dns_subdomain);
    errors.optional_one_of(spec.volume_mode(), &["Block", "Filesystem"]);
    let source = spec.data_source().cast::<TypedObjectReference<'_>>();
    let reference = spec.data_source_ref();
    for source in [source, reference].into_iter().filter_map(View::present) {
        errors.require(source.name());
        errors.require(source.kind());
        errors.refuse_if(
            source.api_group().is_empty() && source.kind() != "PersistentVolumeClaim",
            source,
            "must be a PersistentVolumeClaim when it has no apiGroup",
        );
        errors.check_filled(source.api_group(), names::dns_subdomain);
        errors.check_filled(source.namespace(), names::dns_label);
    }
    if source.is_set() && reference.is_set() {
        let is_same = source.api_group() == reference.api_group()
            && source.kind() == reference.kind()
            && source.name() == reference.name();
        errors.refuse_if(
            !is_same || !reference.namespace().is_empty(),
            spec,
            "dataSource must match dataSourceRef, and be left out if that has a namespace",
        );
    }
}

fn validate_update(
    claim: PersistentVolumeClaim<'_>,
    stored: PersistentVolumeClaim<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let (new, old) = (claim.spec(), stored.spec());
    // Undo each change that is allowed: what still differs then is forbidden.
    let mut undone = Value::from(new);
    let mut spec = PersistentVolumeClaimSpecMut::new(&mut undone);
    if old.volume_name().is_empty() {
        spec.volume_name().clear();
    }
    let [annotation, old_annotation] =
        [claim, stored].map(|claim| claim.tree().annotation(CLASS_ANNOTATION));
    let class = new.storage_class_name().opt();
    let is_first_class = !old.storage_class_name().is_set()
        && class.is_some()
        && old_annotation.is_none_or(|old| class == Some(old));
    if is_first_class {
        spec.storage_class_name().clear();
    }
    let is_moved_to_field = is_first_class && old_annotation.is_some() && annotation.is_none();
    if annotation.unwrap_or("") != old_annotation.unwrap_or("") && !is_moved_to_field {
        errors.invalid(
            format!("metadata.annotations.{CLASS_ANNOTATION}"),
            annotation,
            "field is immutable",
        );
    }
    let [size, old_size] = [new, old].map(|spec| spec.resources().requests().at("storage"));
    if claim.status().phase() == "Bound" {
        spec.resources()
            .requests()
            .at("storage")
            .copy_from(old_size);
        spec.volume_attributes_class_name()
            .copy_from(old.volume_attributes_class_name());
    }
    if !same(spec.view(), old) {
        errors.forbidden(
            new,
            "spec is immutable after creation except resources.requests and \
             volumeAttributesClassName for bound claims",
        );
    }
    let may_shrink = settings.features.has(Gate::RecoverVolumeExpansionFailure)
        && size.get() > stored.status().capacity().at("storage").get();
    if size.get() < old_size.get() && !may_shrink {
        errors.forbidden(
            "spec.resources.requests.storage",
            "field can not be less than status.capacity",
        );
    }
    if new.volume_mode() != old.volume_mode() {
        errors.invalid("volumeMode", new.volume_mode(), "field is immutable");
    }
    let attributes = new.volume_attributes_class_name();
    if attributes != old.volume_attributes_class_name()
        && attributes.is_empty()
        && stored
            .status()
            .current_volume_attributes_class_name()
            .is_set()
    {
        errors.forbidden(
            attributes,
            "cannot be removed once a class has been applied to the volume",
        );
    }
}

fn validate_status(claim: PersistentVolumeClaim<'_>, errors: &mut FieldErrors) {
    let status = claim.status();
    status
        .capacity()
        .iter()
        .chain(status.allocated_resources().iter())
        .for_each(|(_, amount)| errors.non_negative_amount(amount));
    let states = status.allocated_resource_statuses();
    states
        .iter()
        .for_each(|(_, state)| errors.one_of_at(states, &state, RESIZE_STATES));
    for list in [states, status.allocated_resources().cast()] {
        for name in list.keys() {
            errors.check_at(list, name, names::qualified_name);
            if is_native(name) {
                errors.one_of_at(list, name, &["storage"]);
            }
        }
    }
}

pub(super) fn warn_of_class_annotation(metadata: ObjectMeta<'_>, warnings: &mut Vec<String>) {
    if metadata.annotations().contains_key(CLASS_ANNOTATION) {
        warnings.push(format!(
            "metadata.annotations[{CLASS_ANNOTATION}]: deprecated since v1.8; use \
             \"storageClassName\" attribute instead"
        ));
    }
}

pub(crate) fn warn_of_claim_spec(spec: PersistentVolumeClaimSpec<'_>, warnings: &mut Vec<String>) {
    warn_of_fractional_bytes(spec.resources().requests().at("storage"), warnings);
    warn_of_fractional_bytes(spec.resources().limits().at("storage"), warnings);
}

fn if_bound(claim: PersistentVolumeClaim<'_>, text: String) -> Value {
    if claim.spec().volume_name().is_empty() {
        "".into()
    } else {
        text.into()
    }
}

pub(super) fn access_modes_text<'a>(modes: List<'a, Text<'a>>) -> String {
    cells::join(
        ACCESS_MODES
            .iter()
            .filter(|(mode, _)| modes.contains(mode))
            .map(|(_, short)| short),
        ",",
    )
}

pub(super) fn class_of(metadata: ObjectMeta<'_>, field: Text<'_>) -> Value {
    metadata
        .annotations()
        .at(CLASS_ANNOTATION)
        .opt()
        .unwrap_or(field.get())
        .into()
}
