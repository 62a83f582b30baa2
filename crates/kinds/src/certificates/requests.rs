//! CertificateSigningRequests.

use pintle_api::certificates_v1::*;
use pintle_resource::checks::CONDITION_STATUSES;
use pintle_value::names::Verdict;
use pintle_value::time::{Time, human_duration};

use super::signers::signer_name;
use crate::formats::pem;
use crate::prelude::*;

const USAGES: &[&str] = &[
    "any",
    "cert sign",
    "client auth",
    "code signing",
    "content commitment",
    "crl sign",
    "data encipherment",
    "decipher only",
    "digital signature",
    "email protection",
    "encipher only",
    "ipsec end system",
    "ipsec tunnel",
    "ipsec user",
    "key agreement",
    "key encipherment",
    "microsoft sgc",
    "netscape sgc",
    "ocsp signing",
    "s/mime",
    "server auth",
    "signing",
    "timestamping",
];
const VERDICTS: [&str; 3] = ["Approved", "Denied", "Failed"];

type Request<'a> = CertificateSigningRequest<'a>;

pub(super) fn rows() -> Vec<Row> {
    let requests = Kind::<Request>::cluster("certificatesigningrequests")
        .short_names(&["csr"])
        .named(names::path_segment)
        .keeps(&["spec", "status"])
        .starts_without_status()
        .prepare(record_requester)
        .validate_create(validate_spec)
        .subresource("status")
        .keeps(&["spec"])
        .never_manages(&["spec", "status.conditions"])
        .prepare(stamp_conditions)
        .validate(validate_status)
        .validate_update(|new, old, errors| validate_change(new, old, false, errors))
        .subresource("approval")
        .keeps(&["spec", "status.certificate"])
        .prepare(stamp_conditions)
        .validate(validate_status)
        .validate_update(|new, old, errors| validate_change(new, old, true, errors))
        .refuses_namespace_selector()
        .selectable("spec.signerName", |request| {
            request.spec().signer_name().get().into()
        })
        .age()
        .column("SignerName", |request| {
            cells::or_none(request.spec().signer_name())
        })
        .column("Requestor", |request| {
            request.spec().username().get().into()
        })
        .column("RequestedDuration", |request| {
            cells::or_none(
                request
                    .spec()
                    .expiration_seconds()
                    .opt()
                    .map(human_duration)
                    .unwrap_or_default(),
            )
        })
        .column("Condition", |request| {
            let has = |name: &&str| of_type(request, name).next().is_some();
            let decision = ["Denied", "Approved"]
                .into_iter()
                .find(has)
                .unwrap_or("Pending");
            let outcome = Some("Failed")
                .filter(has)
                .into_iter()
                .chain(request.status().certificate().is_set().then_some("Issued"));
            cells::join([decision].into_iter().chain(outcome), ",").into()
        });
    vec![requests.row()]
}

fn of_type<'a>(
    request: Request<'a>,
    name: &str,
) -> impl Iterator<Item = CertificateSigningRequestCondition<'a>> {
    request
        .status()
        .conditions()
        .iter()
        .filter(move |condition| condition.r#type() == name)
}

/// Signers trust these fields, so they are never the writer's to choose.
fn record_requester(
    mut request: CertificateSigningRequestMut<'_>,
    old: Option<Request<'_>>,
    context: &Circumstances<'_>,
) {
    if old.is_none() {
        let (mut spec, user) = (request.spec(), context.user);
        spec.username().set(&user.name);
        spec.uid().set(&user.uid);
        spec.groups().set(user.groups.iter().collect::<Value>());
        spec.extra().set(
            user.extra
                .iter()
                .map(|(key, values)| (key.clone(), values.iter().collect::<Value>()))
                .collect::<Map>(),
        );
    }
}

fn stamp_conditions(
    mut request: CertificateSigningRequestMut<'_>,
    old: Option<Request<'_>>,
    _: &Circumstances<'_>,
) {
    let now = Value::from(Time::now().to_rfc3339());
    for mut condition in request.status().conditions().each() {
        let earlier = old.and_then(|old| {
            of_type(old, &condition.view().r#type())
                .find(|earlier| earlier.status() == condition.view().status().get())
        });
        let since = earlier
            .and_then(|earlier| earlier.last_transition_time().present())
            .map_or(&now, View::tree);
        condition.last_update_time().default_to(&now);
        condition.last_transition_time().default_to(since);
    }
}

fn own_signer_name(name: &str) -> Verdict {
    signer_name(name)?;
    (name != "kubernetes.io/legacy-unknown")
        .then_some(())
        .ok_or("the legacy signerName is not allowed via this API version")
}

fn validate_spec(request: Request<'_>, errors: &mut FieldErrors) {
    let spec = request.spec();
    if let Err(why) = pem::check_request(&spec.request().get()) {
        errors.invalid(spec.request(), spec.request(), why);
    }
    errors.require(spec.usages());
    spec.usages()
        .iter()
        .for_each(|usage| errors.one_of(usage, USAGES));
    errors.unique(spec.usages());
    errors.check_required(spec.signer_name(), own_signer_name);
    errors.max_length(spec.signer_name(), 571);
    errors.optional_within(spec.expiration_seconds(), 600..=i64::MAX);
}

fn validate_status(request: Request<'_>, errors: &mut FieldErrors) {
    let conditions = request.status().conditions();
    let certificate = request.status().certificate();
    errors.unique(conditions.iter().map(|condition| condition.r#type()));
    for condition in conditions {
        errors.require(condition.r#type());
        errors.required_one_of(
            condition.status(),
            if VERDICTS.contains(&condition.r#type().get()) {
                &["True"]
            } else {
                CONDITION_STATUSES
            },
        );
    }
    let is_both = of_type(request, "Approved").next().is_some()
        && of_type(request, "Denied").next().is_some();
    errors.refuse_if(
        is_both,
        conditions,
        "Approved and Denied conditions are mutually exclusive",
    );
    if certificate.is_set()
        && let Err(why) = pem::check_certificates(&certificate.get())
    {
        errors.invalid(certificate, "<certificate data>", why);
    }
}

fn validate_change(new: Request<'_>, old: Request<'_>, may_decide: bool, errors: &mut FieldErrors) {
    for name in VERDICTS {
        if of_type(new, name).count() < of_type(old, name).count() {
            errors.forbidden(
                new.status().conditions(),
                format_args!("updates may not remove a condition of type {name:?}"),
            );
        } else if name != "Failed" && !may_decide && !of_type(new, name).eq(of_type(old, name)) {
            errors.forbidden(
                new.status().conditions(),
                format_args!(
                    "only the approval subresource may add or change a condition of type {name:?}"
                ),
            );
        }
    }
    if old.status().certificate().is_set() {
        errors.frozen(new.status().certificate(), old.status().certificate());
    }
}
