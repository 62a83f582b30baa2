//! Events, which the core group and `events.k8s.io` serve from one store under different field names.

use pintle_api::core_v1::Event;
use pintle_api::events_v1;
use pintle_resource::Dependents;

use crate::prelude::*;

/// Each field whose name differs: in the core group, and in `events.k8s.io`.
const RENAMED: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
];
const FIXED: [&str; 13] = [
    "involvedObject",
    "reason",
    "message",
    "source",
    "firstTimestamp",
    "lastTimestamp",
    "count",
    "type",
    "eventTime",
    "action",
    "related",
    "reportingComponent",
    "reportingInstance",
];

pub(super) fn core_row() -> Row {
    let fields = [
        "involvedObject.kind",
        "involvedObject.namespace",
        "involvedObject.name",
        "involvedObject.uid",
        "involvedObject.apiVersion",
        "involvedObject.resourceVersion",
        "involvedObject.fieldPath",
        "reportingComponent",
    ];
    shared(fields)
        .named(names::path_segment)
        .any_finalizers()
        .validate(|event, errors| validate(event, "reportingComponent", errors))
        .selectable("source", |event| {
            event
                .source()
                .component()
                .opt()
                .unwrap_or(event.reporting_component().get())
                .into()
        })
        .row()
}

pub(super) fn events_row() -> Row {
    let fields = [
        "regarding.kind",
        "regarding.namespace",
        "regarding.name",
        "regarding.uid",
        "regarding.apiVersion",
        "regarding.resourceVersion",
        "regarding.fieldPath",
        "reportingController",
    ];
    shared(fields)
        .served_as::<events_v1::Event>(|_| {})
        .validate(|event, errors| validate(event, "reportingController", errors))
        .validate_create(validate_new)
        .validate_update(validate_change)
        .row()
}

/// Both groups select on the same values, which are kept in this order.
fn shared(
    [
        kind,
        namespace,
        name,
        uid,
        api_version,
        version,
        path,
        reporter,
    ]: [&'static str; 8],
) -> Kind<Event<'static>> {
    Kind::<Event>::namespaced("events")
        .short_names(&["ev"])
        .expires()
        .creates_on_update()
        .dependents(Dependents::Unsupported)
        .converts(convert)
        .selectable(kind, |event| event.involved_object().kind().get().into())
        .selectable(namespace, |event| {
            event.involved_object().namespace().get().into()
        })
        .selectable(name, |event| event.involved_object().name().get().into())
        .selectable(uid, |event| event.involved_object().uid().get().into())
        .selectable(api_version, |event| {
            event.involved_object().api_version().get().into()
        })
        .selectable(version, |event| {
            event.involved_object().resource_version().get().into()
        })
        .selectable(path, |event| {
            event.involved_object().field_path().get().into()
        })
        .selectable(reporter, |event| event.reporting_component().get().into())
        .selectable("reason", |event| event.reason().get().into())
        .selectable("type", |event| event.r#type().get().into())
        .column("Last Seen", |event| {
            let last = event
                .series()
                .last_observed_time()
                .present()
                .or(event.last_timestamp().present());
            last.map_or_else(|| first_seen(event), cells::since).into()
        })
        .column("Type", |event| event.r#type().get().into())
        .column("Reason", |event| event.reason().get().into())
        .column("Object", |event| {
            let object = event.involved_object();
            cells::join(
                [object.kind().to_lowercase().as_str()]
                    .into_iter()
                    .chain(object.name().opt()),
                "/",
            )
            .into()
        })
        .wide("Subobject", |event| {
            event.involved_object().field_path().get().into()
        })
        .wide("Source", |event| {
            let component = event
                .source()
                .component()
                .opt()
                .unwrap_or(event.reporting_component().get());
            let instance = event
                .source()
                .host()
                .opt()
                .unwrap_or(event.reporting_instance().get());
            if instance.is_empty() {
                component.into()
            } else {
                format!("{component}, {instance}").into()
            }
        })
        .column("Message", |event| event.message().trim().into())
        .wide("First Seen", |event| first_seen(event).into())
        .wide("Count", |event| {
            if event.series().is_set() {
                event.series().count().get()
            } else {
                event.count().opt().unwrap_or(1)
            }
            .into()
        })
        .wide("Name", |event| event.metadata().name().into())
        .holding_names()
}

fn first_seen(event: Event<'_>) -> String {
    cells::since(
        event
            .first_timestamp()
            .present()
            .unwrap_or(event.event_time()),
    )
}

fn convert(mut event: Value, api_version: &str) -> Value {
    for (core, events) in RENAMED {
        let (from, to) = if api_version == "v1" {
            (events, core)
        } else {
            (core, events)
        };
        if let Some(value) = event.remove(from) {
            event.set(to, value);
        }
    }
    event
}

/// `reporter` is what the request's version calls the reporting component.
fn validate(event: Event<'_>, reporter: &str, errors: &mut FieldErrors) {
    let own = event.metadata().namespace();
    let about = event.involved_object().namespace();
    errors.check_at("namespace", &own, names::dns_subdomain);
    let is_misplaced = match (about.is_empty(), event.event_time().is_set()) {
        (true, is_new_style) => !(own == "default" || is_new_style && own == "kube-system"),
        (false, is_new_style) => !is_new_style && about != own,
    };
    errors.refuse_if(is_misplaced, about, "does not match event.namespace");
    if !event.event_time().is_set() {
        return;
    }
    if event.reporting_component().is_empty() {
        errors.required(reporter, "");
    }
    errors.check_at(
        reporter,
        &event.reporting_component(),
        names::qualified_name,
    );
    for text in [event.reporting_instance(), event.action(), event.reason()] {
        errors.require(text);
        errors.refuse_if(text.len() > 128, text, "can have at most 128 characters");
    }
    errors.refuse_if(
        event.message().len() > 1024,
        event.message(),
        "can have at most 1024 characters",
    );
}

fn validate_series(event: Event<'_>, errors: &mut FieldErrors) {
    if let Some(series) = event.series().present() {
        errors.within(series.count(), 2..=i64::MAX);
        errors.require(series.last_observed_time());
    }
}

fn validate_new(event: Event<'_>, errors: &mut FieldErrors) {
    validate_series(event, errors);
    errors.require(event.event_time());
    errors.refuse_if(
        !matches!(event.r#type().get(), "Normal" | "Warning"),
        event.r#type(),
        "must be Normal or Warning",
    );
    for field in ["firstTimestamp", "lastTimestamp", "count", "source"]
        .into_iter()
        .filter(|field| !event.tree()[*field].is_zero())
    {
        errors.invalid(field, &event.tree()[field], "needs to be unset");
    }
}

fn validate_change(new: Event<'_>, old: Event<'_>, errors: &mut FieldErrors) {
    if new.series() != old.series() {
        validate_series(new, errors);
    }
    for field in FIXED
        .into_iter()
        .filter(|field| new.tree()[*field] != old.tree()[*field])
    {
        errors.invalid(
            field.replace("reportingComponent", "reportingController"),
            &new.tree()[field],
            "field is immutable",
        );
    }
}
