//! StatefulSets.

use std::collections::BTreeSet;

use pintle_api::apps_v1::{
    StatefulSet, StatefulSetMut, StatefulSetSpec, StatefulSetUpdateStrategy,
};
use pintle_api::core_v1::PodTemplateSpecMut;

use super::*;
use crate::volumes::claims::{default_claim, validate_claim_spec, warn_of_claim_spec};

const MUTABLE: [&str; 7] = [
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
];

pub(super) fn row() -> Row {
    let sets = with_template(Kind::<StatefulSet>::namespaced("statefulsets"))
        .short_names(&["sts"])
        .named(names::dns_label)
        .defaults_with(default)
        .generation()
        .validate_with(validate)
        .validate_update(validate_update)
        .warn(|set, warnings| {
            set.spec()
                .volume_claim_templates()
                .iter()
                .for_each(|claim| warn_of_claim_spec(claim.spec(), warnings));
            if set.spec().revision_history_limit().get() < 0 {
                warnings.push(
                    "spec.revisionHistoryLimit: a negative value retains all historical revisions; \
                     a value >= 0 is recommended"
                        .to_owned(),
                );
            }
        })
        .status()
        .validate_update(|new, old, errors| {
            let status = new.status();
            validate_counts(
                status.replicas(),
                status.ready_replicas(),
                status.available_replicas(),
                [status.current_replicas(), status.updated_replicas()],
                errors,
            );
            errors.non_negative([status.observed_generation()]);
            validate_collisions(
                status.collision_count(),
                old.status().collision_count(),
                errors,
            );
        })
        .scales()
        .column("Ready", |set| {
            format!(
                "{}/{}",
                set.status().ready_replicas().get(),
                set.spec().replicas().get()
            )
            .into()
        })
        .age();
    with_container_columns(sets).row()
}

fn default(mut set: StatefulSetMut<'_>, features: Features) {
    let mut spec = set.spec();
    spec.replicas().default_to(1);
    spec.revision_history_limit().default_to(10);
    spec.pod_management_policy().default_if_zero("OrderedReady");
    spec.persistent_volume_claim_retention_policy()
        .when_deleted()
        .default_if_zero("Retain");
    spec.persistent_volume_claim_retention_policy()
        .when_scaled()
        .default_if_zero("Retain");
    for mut claim in spec.volume_claim_templates().each() {
        claim.api_version().set("v1");
        claim.kind().set("PersistentVolumeClaim");
        default_claim(claim);
    }
    let mut strategy = spec.update_strategy();
    if strategy.view().r#type().is_empty() {
        strategy.r#type().set("RollingUpdate");
        strategy.rolling_update().default_to(Value::object());
    }
    if strategy.view().r#type() == "RollingUpdate"
        && let Some(mut rolling) = strategy.rolling_update().existing()
    {
        rolling.partition().default_to(0);
        if features.has(Gate::MaxUnavailableStatefulSet) {
            rolling.max_unavailable().default_to(1);
        }
    }
}

fn validate(set: StatefulSet<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let spec = set.spec();
    errors.non_negative([
        spec.replicas(),
        spec.min_ready_seconds(),
        spec.ordinals().start(),
    ]);
    errors.check_filled(spec.service_name(), names::dns_label);
    let policy = spec.pod_management_policy();
    errors.refuse_if(
        !matches!(policy.get(), "OrderedReady" | "Parallel"),
        policy,
        "must be 'OrderedReady' or 'Parallel'",
    );
    let retention = spec.persistent_volume_claim_retention_policy();
    [retention.when_deleted(), retention.when_scaled()]
        .into_iter()
        .for_each(|policy| errors.one_of(policy, &["Retain", "Delete"]));
    validate_strategy(spec.update_strategy(), errors);
    spec.volume_claim_templates()
        .iter()
        .for_each(|claim| validate_claim_spec(claim.spec(), errors));
    validate_required_selection(spec.selector(), spec.template(), errors);
    validate_lasting_template(
        spec.template().with_tree(&as_created(spec)),
        settings,
        errors,
    );
}

/// The template as the controller uses it: with a volume for each claim, and without the names that it sets.
fn as_created(spec: StatefulSetSpec<'_>) -> Value {
    let claims: BTreeSet<&str> = spec
        .volume_claim_templates()
        .iter()
        .map(|claim| claim.metadata().name().get())
        .collect();
    let own = spec
        .template()
        .spec()
        .volumes()
        .iter()
        .filter(|volume| !claims.contains(volume.name().get()))
        .map(Value::from);
    let volumes: Value = claims
        .iter()
        .map(|name| value!({"name": *name, "persistentVolumeClaim": {"claimName": *name}}))
        .chain(own)
        .collect();
    let mut template = Value::from(spec.template());
    let mut created = PodTemplateSpecMut::new(&mut template);
    created.spec().volumes().set(volumes);
    created.spec().hostname().clear();
    created.spec().subdomain().clear();
    template
}

fn validate_strategy(strategy: StatefulSetUpdateStrategy<'_>, errors: &mut FieldErrors) {
    let rolling = strategy.rolling_update();
    match strategy.r#type().get() {
        "OnDelete" => errors.refuse_if(
            rolling.is_set(),
            rolling,
            "only allowed for updateStrategy 'RollingUpdate'",
        ),
        "RollingUpdate" => {
            errors.non_negative([rolling.partition()]);
            if let Some(unavailable) = rolling.max_unavailable().present() {
                validate_share(unavailable, 100, errors);
                errors.refuse_if(share(unavailable) == 0, unavailable, "cannot be 0");
            }
        }
        _ => errors.invalid(strategy, strategy, "must be 'RollingUpdate' or 'OnDelete'"),
    }
}

fn validate_update(new: StatefulSet<'_>, old: StatefulSet<'_>, errors: &mut FieldErrors) {
    let mut undone = Value::from(new.spec());
    MUTABLE
        .iter()
        .for_each(|field| undone.copy_field(field, old.spec().tree()));
    if !same(View::new(&undone), old.spec()) {
        errors.forbidden(
            new.spec(),
            format_args!(
                "updates to statefulset spec for fields other than '{}' are forbidden",
                MUTABLE.join("', '")
            ),
        );
    }
}
