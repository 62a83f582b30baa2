//! Jobs.

use pintle_api::batch_v1::*;
use pintle_api::core_v1::PodTemplateSpecMut;
use pintle_request::Notes;
use pintle_resource::Dependents;
use pintle_value::Status;
use pintle_value::selector::LabelSelector;
use pintle_value::time::{Time, human_duration};

use super::job_spec::{MANY_INDEXES, default_failure_policy, is_indexed, validate_job_spec};
use super::job_status::{self, has_condition};
use crate::prelude::*;
use crate::row::Deletion;
use crate::selectors::validate_selector;
use crate::workloads::{
    selector_cell, validate_template_is_selected, with_container_columns, with_template,
};

const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

pub(super) fn row() -> Row {
    let jobs = with_template(Kind::<Job>::namespaced("jobs"))
        .dependents(Dependents::Orphaned)
        .deletion(Deletion {
            check: warn_of_orphans,
            ..Deletion::PLAIN
        })
        .defaults_with(default)
        .prepare(generate_selector)
        .generation()
        .validate_with(validate)
        .validate_create(validate_host_names)
        .validate_create(|job, errors| validate_generated_selector(job, true, errors))
        .validate_update_with(validate_update)
        .warn(warn_of_many_indexes)
        .status()
        .validate(job_status::validate)
        .validate_update_with(job_status::validate_progress)
        .selectable("status.successful", |job| {
            job.status().succeeded().get().to_string().into()
        })
        .column("Status", state)
        .column("Completions", completions)
        .column("Duration", |job| {
            let end = job
                .status()
                .completion_time()
                .opt()
                .unwrap_or_else(Time::now);
            job.status()
                .start_time()
                .opt()
                .map_or_else(String::new, |start| {
                    human_duration(end.seconds_since(start))
                })
                .into()
        })
        .age();
    with_container_columns(jobs)
        .wide("Selector", |job| selector_cell(job.spec().selector()))
        .row()
}

fn default(mut job: JobMut<'_>, features: Features) {
    if let Some(labels) = job
        .view()
        .spec()
        .template()
        .metadata()
        .labels()
        .present()
        .map(Value::from)
    {
        job.metadata().labels().default_if_zero(labels);
    }
    let mut spec = job.spec();
    if !spec.parallelism().is_set() {
        spec.completions().default_to(1);
        spec.parallelism().set(1);
    }
    let retries = if spec.backoff_limit_per_index().is_set() {
        i32::MAX
    } else {
        6
    };
    spec.backoff_limit().default_to(retries);
    spec.completion_mode().default_to("NonIndexed");
    spec.suspend().default_to(false);
    spec.manual_selector().default_to(false);
    if features.has(Gate::JobPodReplacementPolicy) {
        let policy = if spec.pod_failure_policy().is_set() {
            "Failed"
        } else {
            "TerminatingOrFailed"
        };
        spec.pod_replacement_policy().default_to(policy);
    }
    default_failure_policy(spec);
}

/// The labels by which a Job knows its pods.
fn own_labels(job: Job<'_>) -> [(&'static str, &str); 4] {
    let (name, uid) = (job.metadata().name().get(), job.metadata().uid().get());
    [
        ("job-name", name),
        ("batch.kubernetes.io/job-name", name),
        ("controller-uid", uid),
        (UID_LABEL, uid),
    ]
}

fn generate_selector(mut job: JobMut<'_>, old: Option<Job<'_>>, _: &Circumstances<'_>) {
    if old.is_some() || job.view().spec().manual_selector().get() {
        return;
    }
    let sent = job.tree().clone();
    // In Kubernetes a Job that took its labels from the template shares one map with it.
    let shares_labels = job
        .view()
        .metadata()
        .labels()
        .tree()
        .is_same(job.view().spec().template().metadata().labels().tree());
    for (key, value) in own_labels(Job::new(&sent)) {
        job.spec()
            .template()
            .metadata()
            .labels()
            .at(key)
            .default_to(value);
    }
    job.spec()
        .selector()
        .match_labels()
        .at(UID_LABEL)
        .default_to(sent.uid());
    if shares_labels && !sent.labels().is_empty() {
        let labels = Value::from(job.view().spec().template().metadata().labels());
        job.metadata().labels().set(labels);
    }
}

fn validate(job: Job<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let (spec, selector) = (job.spec(), job.spec().selector());
    validate_job_spec(spec, settings, errors);
    errors.require_set(selector);
    validate_selector(selector, errors);
    validate_template_is_selected(selector, spec.template(), errors);
}

/// Jobs from before 1.27 have only the labels without a prefix.
fn validate_generated_selector(job: Job<'_>, needs_prefixed: bool, errors: &mut FieldErrors) {
    let (spec, selector) = (job.spec(), job.spec().selector());
    if spec.manual_selector().get() || !selector.is_set() {
        return;
    }
    let expected = own_labels(job);
    for (key, value) in expected
        .into_iter()
        .filter(|(key, _)| needs_prefixed || !key.contains('/'))
    {
        let label = spec.template().metadata().labels().at(key);
        match label.opt() {
            None => errors.required(label, format_args!("must be '{value}'")),
            Some(other) if other != value => {
                errors.invalid(label, label, format_args!("must be '{value}'"))
            }
            Some(_) => {}
        }
    }
    let selects_own = |selector: LabelSelector| {
        selector.matches(|key| {
            expected
                .iter()
                .find(|(own, _)| *own == key)
                .map(|(_, value)| *value)
        })
    };
    errors.refuse_if(
        !LabelSelector::from_value(selector.tree()).is_ok_and(selects_own),
        selector,
        "`selector` not auto-generated: set `manualSelector` to choose one",
    );
}

fn validate_host_names(job: Job<'_>, errors: &mut FieldErrors) {
    let (name, completions) = (job.metadata().name(), job.spec().completions().get());
    if is_indexed(job.spec()) && completions > 0 {
        errors.refuse_if(
            names::dns_label(&format!("{name}-{}", completions - 1)).is_err(),
            name,
            "must make a DNS label when joined to the last index",
        );
    }
}

fn validate_update(job: Job<'_>, stored: Job<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let (new, old) = (job.spec(), stored.spec());
    validate_generated_selector(
        job,
        old.template().metadata().labels().contains_key(UID_LABEL),
        errors,
    );
    if !is_indexed(new) {
        errors.immutable(new.completions(), old.completions());
    } else if new.completions().is_set() && new.completions() != old.completions() {
        errors.refuse_if(
            new.completions() != new.parallelism(),
            new.completions(),
            "can only be modified in tandem with spec.parallelism",
        );
    }
    errors.immutable(new.selector(), old.selector());
    errors.immutable(new.completion_mode(), old.completion_mode());
    errors.immutable(new.pod_failure_policy(), old.pod_failure_policy());
    errors.immutable(new.backoff_limit_per_index(), old.backoff_limit_per_index());
    errors.immutable(new.managed_by(), old.managed_by());
    errors.immutable(new.success_policy(), old.success_policy());

    let status = stored.status();
    let is_unstarted = old.suspend().get() && !status.start_time().is_set();
    let has_stopped = status
        .conditions()
        .iter()
        .any(|condition| condition.r#type() == "Suspended" && condition.status() == "True");
    let is_at_rest =
        (is_unstarted || (old.suspend().get() && has_stopped)) && status.active().get() == 0;
    let mut undone = Value::from(new.template());
    if if settings
        .features
        .has(Gate::MutableSchedulingDirectivesForSuspendedJobs)
    {
        is_at_rest
    } else {
        is_unstarted
    } {
        undo_placement(PodTemplateSpecMut::new(&mut undone), old);
    }
    if !(is_at_rest
        && settings
            .features
            .has(Gate::MutablePodResourcesForSuspendedJobs))
    {
        return errors.refuse_if(
            !same(View::new(&undone), old.template()),
            new.template(),
            "field is immutable",
        );
    }
    let mut template = PodTemplateSpecMut::new(&mut undone);
    let mut spec = template.spec();
    let stored = old.template().spec();
    spec.containers()
        .each()
        .zip(stored.containers())
        .for_each(|(mut own, old)| own.resources().copy_from(old.resources()));
    spec.init_containers()
        .each()
        .zip(stored.init_containers())
        .for_each(|(mut own, old)| own.resources().copy_from(old.resources()));
    errors.refuse_if(
        !same(spec.view(), stored),
        new.template().spec(),
        "field is immutable",
    );
}

/// A queueing system may decide where a Job runs, until it first starts.
fn undo_placement(mut template: PodTemplateSpecMut<'_>, old: JobSpec<'_>) {
    let (metadata, old) = (old.template().metadata(), old.template().spec());
    template.metadata().labels().copy_from(metadata.labels());
    template
        .metadata()
        .annotations()
        .copy_from(metadata.annotations());
    let mut spec = template.spec();
    spec.node_selector().copy_from(old.node_selector());
    spec.tolerations().copy_from(old.tolerations());
    spec.scheduling_gates().copy_from(old.scheduling_gates());
    crate::pod::restore_node_affinity(spec, old);
}

fn warn_of_many_indexes(job: Job<'_>, warnings: &mut Vec<String>) {
    let spec = job.spec();
    if is_indexed(spec)
        && spec.completions().get() > MANY_INDEXES
        && spec.parallelism().get() > MANY_INDEXES / 10
    {
        warnings.push(
            "spec: with this many completions and this much parallelism, completedIndexes may \
             outgrow the Job if many indexes fail"
                .to_owned(),
        );
    }
}

fn warn_of_orphans(_: &Value, options: &Value, notes: &Notes) -> Result<(), Status> {
    if options["propagationPolicy"].is_null() && options["orphanDependents"].is_null() {
        notes.warn(
            "child pods are preserved by default when jobs are deleted; set propagationPolicy to \
             Background to remove them, or to Orphan to keep them",
        );
    }
    Ok(())
}

fn state(job: Job<'_>) -> Value {
    let first = |names: &[&'static str]| {
        names
            .iter()
            .copied()
            .find(|name| has_condition(job.status(), name))
    };
    let terminating = job.tree().is_terminating().then_some("Terminating");
    first(&["Complete", "Failed"])
        .or(terminating)
        .or(first(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
        .into()
}

fn completions(job: Job<'_>) -> Value {
    let done = job.status().succeeded().get();
    match (
        job.spec().completions().opt(),
        job.spec().parallelism().get(),
    ) {
        (Some(all), _) => format!("{done}/{all}"),
        (None, parallel @ 2..) => format!("{done}/1 of {parallel}"),
        (None, _) => format!("{done}/1"),
    }
    .into()
}
