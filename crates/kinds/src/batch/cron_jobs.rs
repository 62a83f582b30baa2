//! CronJobs.

use pintle_api::batch_v1::{CronJob, CronJobMut};
use pintle_api::core_v1::{Container, PodTemplateSpec};

use super::job_spec::{default_failure_policy, validate_job_spec};
use crate::formats::cron::{check_schedule, check_time_zone};
use crate::pod::{default_spec, drop_gated_in_spec, warn_of_name, warn_of_template};
use crate::prelude::*;
use crate::workloads::{container_cell, selector_cell};

/// A Job's name is its CronJob's and eleven characters more, and must fit a label's value.
const MAX_NAME: usize = 52;

pub(super) fn row() -> Row {
    Kind::<CronJob>::namespaced("cronjobs")
        .short_names(&["cj"])
        .categories(&["all"])
        .defaults(default)
        .prepare(|mut job, old, context| {
            let features = context.settings.features;

            drop_gated_in_spec(
                job.spec().job_template().spec().template().spec(),
                old.map(|old| template(old).spec()),
                features,
            );
        })
        .generation()
        .validate_with(validate)
        .validate_create(|job, errors| {
            errors.refuse_if(
                job.metadata().name().len() > MAX_NAME,
                job.metadata().name(),
                "must be no more than 52 characters",
            )
        })
        .warn_with(|job, old, features, warnings| {
            if old.is_none() {
                warn_of_name(job.metadata(), warnings);
            }
            if old.is_none_or(|old| old.spec() != job.spec()) {
                warn_of_template(template(job), features, warnings);
            }
            if job.spec().schedule().contains("TZ") {
                warnings.push(
                    "spec.schedule: TZ and CRON_TZ are not supported; use the timeZone field \
                     instead"
                        .to_owned(),
                );
            }
        })
        .status()
        .column("Schedule", |job| job.spec().schedule().into())
        .column("Timezone", |job| cells::or_none(job.spec().time_zone()))
        .shown("30..")
        .boolean("Suspend", |job| {
            if job.spec().suspend().get() {
                "True"
            } else {
                "False"
            }
            .into()
        })
        .integer("Active", |job| job.status().active().len().into())
        .column("Last Schedule", |job| {
            cells::or_none(
                job.status()
                    .last_schedule_time()
                    .present()
                    .map(cells::since)
                    .unwrap_or_default(),
            )
        })
        .age()
        .wide("Containers", |job| {
            container_cell(template(job).spec(), Container::name)
        })
        .wide("Images", |job| {
            container_cell(template(job).spec(), Container::image)
        })
        .wide("Selector", |job| {
            selector_cell(job.spec().job_template().spec().selector())
        })
        .row()
}

fn template(job: CronJob<'_>) -> PodTemplateSpec<'_> {
    job.spec().job_template().spec().template()
}

fn default(mut job: CronJobMut<'_>) {
    let mut spec = job.spec();
    spec.concurrency_policy().default_if_zero("Allow");
    spec.suspend().default_to(false);
    spec.successful_jobs_history_limit().default_to(3);
    spec.failed_jobs_history_limit().default_to(1);
    default_failure_policy(spec.job_template().spec());
    default_spec(spec.job_template().spec().template().spec());
}

fn validate(job: CronJob<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let (spec, schedule) = (job.spec(), job.spec().schedule());
    if errors.require(schedule)
        && let Err(why) = check_schedule(&schedule)
    {
        errors.invalid(schedule, schedule, why);
    }
    let refuses_zone =
        spec.time_zone().is_set() || settings.features.has(Gate::StrictIgnoredFields);
    errors.refuse_if(
        refuses_zone && schedule.contains("TZ"),
        schedule,
        "cannot use TZ or CRON_TZ in schedule, use timeZone field instead",
    );
    errors.check_optional(spec.time_zone(), check_time_zone);
    errors.non_negative([
        spec.starting_deadline_seconds(),
        spec.successful_jobs_history_limit(),
        spec.failed_jobs_history_limit(),
    ]);
    errors.one_of(spec.concurrency_policy(), &["Allow", "Forbid", "Replace"]);
    let each = spec.job_template().spec();
    validate_job_spec(each, settings, errors);
    errors.refuse_if(
        each.selector().is_set(),
        each.selector(),
        "`selector` will be auto-generated",
    );
    if each.manual_selector().get() {
        errors.not_supported(each.manual_selector(), true, &["nil", "false"]);
    }
}
