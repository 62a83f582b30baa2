//! `storage.k8s.io`.

use std::collections::{BTreeMap, BTreeSet};

use pintle_api::core_v1::{PersistentVolumeSpec, TopologySelectorTerm};
use pintle_api::storage_v1::*;

use crate::checks::validate_driver_name;
use crate::prelude::*;
use crate::selectors::{validate_selector, warn_of_node_label};
use crate::volumes::defaults::default_disk;
use crate::volumes::persistent::validate_source;

const MAX_PARAMETER_BYTES: usize = 256 << 10;

pub(crate) fn rows() -> Vec<Row> {
    vec![
        storage_classes(),
        attributes_classes(),
        drivers(),
        nodes(),
        capacities(),
        attachments(),
    ]
}

fn storage_classes() -> Row {
    Kind::<StorageClass>::cluster("storageclasses")
        .short_names(&["sc"])
        .returns_deleted()
        .defaults(|mut class| {
            class.reclaim_policy().default_to("Delete");
            class.volume_binding_mode().default_to("Immediate");
        })
        .validate(|class, errors| {
            errors.check_required(class.provisioner(), pintle_resource::meta::annotation_key);
            validate_parameters(class.parameters(), errors);
            if !class.reclaim_policy().is_empty() {
                errors.one_of(class.reclaim_policy(), &["Delete", "Retain"]);
            }
            errors.one_of(
                class.volume_binding_mode(),
                &["Immediate", "WaitForFirstConsumer"],
            );
            validate_topologies(class.allowed_topologies(), errors);
        })
        .validate_update_with(|new, old, settings, errors| {
            let fields = |class: StorageClass<'_>| {
                [
                    class.parameters().cast::<Text<'_>>(),
                    class.provisioner(),
                    class.reclaim_policy(),
                ]
                .map(|field| (field.field_path(), Value::from(field)))
            };
            for ((path, new), (_, old)) in fields(new).into_iter().zip(fields(old)) {
                match settings.features.has(Gate::DeclaredFaults) {
                    _ if new == old => {}
                    true => errors.invalid(path, new, "field is immutable"),
                    false => errors.forbidden(path, "field is immutable"),
                }
            }
            errors.immutable(new.volume_binding_mode(), old.volume_binding_mode());
        })
        .warn(|class, warnings| {
            let expressions = class
                .allowed_topologies()
                .iter()
                .flat_map(TopologySelectorTerm::match_label_expressions);
            expressions.for_each(|expression| {
                warn_of_node_label(expression.key(), &expression.key(), warnings)
            });
        })
        .column("Name", |class| {
            let marks = [
                "storageclass.kubernetes.io/is-default-class",
                "storageclass.beta.kubernetes.io/is-default-class",
            ];
            let is_default = marks
                .iter()
                .any(|mark| class.tree().annotation(mark) == Some("true"));
            format!(
                "{}{}",
                class.metadata().name(),
                if is_default { " (default)" } else { "" }
            )
            .into()
        })
        .holding_names()
        .column("Provisioner", |class| class.provisioner().into())
        .column("ReclaimPolicy", |class| class.reclaim_policy().into())
        .column("VolumeBindingMode", |class| {
            class.volume_binding_mode().into()
        })
        .column("AllowVolumeExpansion", |class| {
            class.allow_volume_expansion().get().into()
        })
        .age()
        .row()
}

fn validate_parameters<'a>(parameters: Dict<'a, Text<'a>>, errors: &mut FieldErrors) {
    errors.refuse_if(
        parameters.contains_key(""),
        parameters,
        "a key cannot be empty",
    );
    if parameters.len() > 512
        || parameters
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .sum::<usize>()
            > MAX_PARAMETER_BYTES
    {
        errors.add(
            pintle_value::ErrorKind::TooLong,
            parameters,
            None,
            "may have at most 512 entries and 256 KiB",
        );
    }
}

fn validate_topologies<'a>(terms: List<'a, TopologySelectorTerm<'a>>, errors: &mut FieldErrors) {
    for expressions in terms
        .iter()
        .map(TopologySelectorTerm::match_label_expressions)
    {
        errors.unique(expressions.iter().map(|expression| expression.key()));
        for expression in expressions {
            errors.check(expression.key(), names::qualified_name);
            errors.require(expression.values());
            errors.unique(expression.values());
        }
    }
    let meaning = |term: &TopologySelectorTerm<'a>| -> BTreeMap<&str, BTreeSet<&str>> {
        term.match_label_expressions()
            .iter()
            .map(|expression| {
                (
                    expression.key().get(),
                    expression.values().texts().collect(),
                )
            })
            .collect()
    };
    // Kubernetes reports a term without expressions as a duplicate too.
    let empty = terms
        .iter()
        .filter(|term| term.match_label_expressions().is_empty());
    repeats(terms, meaning)
        .chain(empty)
        .for_each(|term| errors.duplicate(term.match_label_expressions(), ""));
}

fn attributes_classes() -> Row {
    Kind::<VolumeAttributesClass>::cluster("volumeattributesclasses")
        .short_names(&["vac"])
        .returns_deleted()
        .validate(|class, errors| {
            errors.check_required(class.driver_name(), pintle_resource::meta::annotation_key);
            errors.require(class.parameters());
            validate_parameters(class.parameters(), errors);
        })
        .validate_update(|new, old, errors| {
            errors.frozen(new.driver_name(), old.driver_name());
            errors.frozen(new.parameters(), old.parameters());
        })
        .column("DriverName", |class| class.driver_name().into())
        .age()
        .row()
}

fn drivers() -> Row {
    Kind::<CSIDriver>::cluster("csidrivers")
        .returns_deleted()
        .needs_version()
        .defaults(|mut driver| {
            let mut spec = driver.spec();
            spec.attach_required().default_to(true);
            spec.pod_info_on_mount().default_to(false);
            spec.storage_capacity().default_to(false);
            spec.requires_republish().default_to(false);
            spec.fs_group_policy().default_to("ReadWriteOnceWithFSType");
            spec.volume_lifecycle_modes()
                .default_if_zero(value!(["Persistent"]));
        })
        .defaults_with(|mut driver, features| {
            if features.has(Gate::SELinuxMountReadWriteOncePod) {
                driver.spec().se_linux_mount().default_to(false);
            }
        })
        .warn_with(|driver, old, features, warnings| {
            let (spec, is_new) = (driver.spec(), old.is_none_or(|old| old.spec().token_requests() != driver.spec().token_requests()));
            if features.has(Gate::CSIServiceAccountTokenSecrets) && is_new && spec.token_requests().is_set() && !spec.service_account_token_in_secrets().is_set() {
                warnings.push("spec.serviceAccountTokenInSecrets is unset; if supported by this CSI driver, set to true to prevent possible logging of tokens in volume attributes".into());
            }
        })
        // Unlike other kinds, it has no generation until its spec first changes.
        .prepare(|mut driver, old, context| {
context.withhold(driver.tree_mut(), old.map(View::tree));
            if let Some(old) = old.filter(|old| old.spec() != driver.view().spec()) {
                driver
                    .metadata()
                    .generation()
                    .set(old.metadata().generation().get().saturating_add(1));
            }
        })
        .validate(|driver, errors| {
            let spec = driver.spec();
            errors.one_of(
                spec.fs_group_policy(),
                &["File", "None", "ReadWriteOnceWithFSType"],
            );
            spec.volume_lifecycle_modes().texts().for_each(|mode| {
                errors.one_of_at(
                    spec.volume_lifecycle_modes(),
                    mode,
                    &["Persistent", "Ephemeral"],
                )
            });
            let in_secrets = spec.service_account_token_in_secrets();
            errors.refuse_if(in_secrets.is_set() && spec.token_requests().is_empty(), in_secrets, "is set but no tokenRequests are specified");
            errors.optional_within(spec.node_allocatable_update_period_seconds(), 10..=i64::MAX);
            errors.unique(spec.token_requests().iter().map(TokenRequest::audience));
            spec.token_requests().iter().for_each(|request| {
                errors.optional_within(request.expiration_seconds(), 600..=1 << 32)
            });
        })
        .validate_update(|new, old, errors| {
            if new.spec().attach_required() != old.spec().attach_required() {
                errors.invalid(
                    "spec.attachedRequired",
                    new.spec().attach_required(),
                    "field is immutable",
                );
            }
            errors.immutable(
                new.spec().volume_lifecycle_modes(),
                old.spec().volume_lifecycle_modes(),
            );
        })
        .boolean("AttachRequired", |driver| {
            driver.spec().attach_required().get().into()
        })
        .boolean("PodInfoOnMount", |driver| {
            driver.spec().pod_info_on_mount().get().into()
        })
        .boolean("StorageCapacity", |driver| {
            driver.spec().storage_capacity().get().into()
        })
        .column("TokenRequests", |driver| {
            cells::or(
                cells::join(
                    driver
                        .spec()
                        .token_requests()
                        .iter()
                        .map(TokenRequest::audience),
                    ",",
                ),
                "<unset>",
            )
        })
        .boolean("RequiresRepublish", |driver| {
            driver.spec().requires_republish().get().into()
        })
        .column("Modes", |driver| {
            cells::or_none(cells::join(
                driver.spec().volume_lifecycle_modes().texts(),
                ",",
            ))
        })
        .age()
        .row()
}

fn nodes() -> Row {
    Kind::<CSINode>::cluster("csinodes")
        .returns_deleted()
        .needs_version()
        .validate(|node, errors| {
            errors.unique(node.spec().drivers().iter().map(CSINodeDriver::name));
            node.spec()
                .drivers()
                .iter()
                .for_each(|driver| validate_node_driver(driver, errors));
        })
        .validate_update_with(|new, old, settings, errors| {
            let stored: BTreeMap<&str, CSINodeDriver<'_>> = old
                .spec()
                .drivers()
                .iter()
                .map(|driver| (driver.name().get(), driver))
                .collect();
            let has_changed = new.spec().drivers().iter().any(|driver| {
                stored.get(driver.name().get()).is_some_and(|old| {
                    let mut undone = Value::from(driver);
                    if settings.features.has(Gate::MutableCSINodeAllocatableCount) {
                        undone.copy_field("allocatable", old.tree());
                    }
                    !same(View::new(&undone), *old)
                })
            });
            errors.refuse_if(
                has_changed,
                new.spec().drivers(),
                "a driver's entry is immutable",
            );
        })
        .integer("Drivers", |node| node.spec().drivers().len().into())
        .age()
        .row()
}

fn validate_node_driver(driver: CSINodeDriver<'_>, errors: &mut FieldErrors) {
    validate_driver_name(driver.name(), errors);
    errors.require(driver.node_id());
    errors.refuse_if(
        driver.node_id().len() > 256,
        driver.node_id(),
        "must be 256 characters or less",
    );
    errors.non_negative([driver.allocatable().count()]);
    let keys = driver.topology_keys();
    if keys.contains("") {
        errors.required(driver, "a topology key cannot be empty");
    }
    keys.texts()
        .for_each(|key| errors.check_at(driver, key, names::qualified_name));
    repeats(keys.texts(), |key| *key).for_each(|key| errors.duplicate(driver, key));
}

fn capacities() -> Row {
    Kind::<CSIStorageCapacity>::namespaced("csistoragecapacities")
        .needs_version()
        .validate(|capacity, errors| {
            validate_selector(capacity.node_topology(), errors);
            errors.check(capacity.storage_class_name(), names::dns_subdomain);
            errors.non_negative_amount(capacity.capacity());
        })
        .validate_update(|new, old, errors| {
            errors.immutable(new.node_topology(), old.node_topology());
            errors.immutable(new.storage_class_name(), old.storage_class_name());
        })
        .warn(|capacity, warnings| {
            let topology = capacity.node_topology();
            topology
                .match_labels()
                .iter()
                .for_each(|(key, entry)| warn_of_node_label(entry, key, warnings));
            topology.match_expressions().iter().for_each(|expression| {
                warn_of_node_label(expression.key(), &expression.key(), warnings)
            });
        })
        .created_at()
        .row()
}

fn attachments() -> Row {
    Kind::<VolumeAttachment>::cluster("volumeattachments")
        .returns_deleted()
        .needs_version()
        .defaults(|mut attachment| {
            attachment
                .spec()
                .source()
                .inline_volume_spec()
                .existing()
                .map_or((), |mut spec| default_disk(spec.cast()))
        })
        .validate(|attachment, errors| validate_attachment(attachment.spec(), errors))
        .validate_create(|attachment, errors| {
            validate_driver_name(attachment.spec().attacher(), errors);
            errors.check_optional(
                attachment.spec().source().persistent_volume_name(),
                names::dns_subdomain,
            );
        })
        .validate_update(|new, old, errors| errors.immutable(new.spec(), old.spec()))
        .status_keeping(&["spec", "metadata"])
        .validate(|attachment, errors| {
            let status = attachment.status();
            if status
                .attachment_metadata()
                .iter()
                .map(|(key, value)| key.len() + value.len())
                .sum::<usize>()
                > MAX_PARAMETER_BYTES
            {
                errors.too_long(status.attachment_metadata(), MAX_PARAMETER_BYTES);
            }
            [status.attach_error(), status.detach_error()]
                .into_iter()
                .for_each(|error| {
                    errors.max_length(error.message(), 1024);
                    errors.non_negative([error.error_code()]);
                });
        })
        .column("Attacher", |attachment| attachment.spec().attacher().into())
        .holding_names()
        .column("PV", |attachment| {
            attachment
                .spec()
                .source()
                .persistent_volume_name()
                .get()
                .into()
        })
        .column("Node", |attachment| attachment.spec().node_name().into())
        .boolean("Attached", |attachment| {
            attachment.status().attached().get().into()
        })
        .age()
        .row()
}

fn validate_attachment(spec: VolumeAttachmentSpec<'_>, errors: &mut FieldErrors) {
    errors.require(spec.attacher());
    errors.check(spec.node_name(), names::dns_subdomain);
    match (
        spec.source().persistent_volume_name().present(),
        spec.source().inline_volume_spec().present(),
    ) {
        (Some(name), None) => _ = errors.require(name),
        (None, Some(inline)) => validate_inline_volume(inline, errors),
        (None, None) => errors.required(
            spec.source(),
            "must specify exactly one of inlineVolumeSpec and persistentVolumeName",
        ),
        (Some(_), Some(_)) => errors.forbidden(
            spec.source(),
            "must specify exactly one of inlineVolumeSpec and persistentVolumeName",
        ),
    }
}

fn validate_inline_volume(spec: PersistentVolumeSpec<'_>, errors: &mut FieldErrors) {
    const WHY: &str = "may not be specified for an inline volume";
    validate_source(spec, "", errors);
    errors.require_set(spec.csi());
    errors.forbid(spec.claim_ref(), WHY);
    errors.forbid(spec.capacity(), WHY);
    errors.forbid(spec.node_affinity(), WHY);
    errors.forbid(spec.storage_class_name(), WHY);
    for (text, only) in [
        (spec.persistent_volume_reclaim_policy(), "Retain"),
        (spec.volume_mode(), "Filesystem"),
    ] {
        if text != only {
            errors.forbid(text, &format!("may only be {only} for an inline volume"));
        }
    }
}
