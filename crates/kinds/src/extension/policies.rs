//! ValidatingAdmissionPolicies and their bindings.

use pintle_api::Type;
use pintle_api::admissionregistration_v1::*;
use pintle_cel::{AdmissionInputs, Env, Expect};
use pintle_resource::meta::{split_api_version, validate_conditions};
use pintle_value::names::Verdict;

use super::matching::*;
use crate::prelude::*;
use crate::selectors::{selector_text, validate_selector};

pub(super) fn policies() -> Row {
    super::matching::extension::<ValidatingAdmissionPolicy>("validatingadmissionpolicies")
        .defaults(|mut policy| {
            policy.spec().failure_policy().default_to("Fail");
            policy
                .spec()
                .match_constraints()
                .existing()
                .into_iter()
                .for_each(default_matching);
        })
        .generation()
        .validate_with(validate_policy)
        .status_keeping(&["spec", "metadata"])
        .validate(|policy, errors| {
            validate_conditions(policy.status().conditions(), errors);
            for warning in policy.status().type_checking().expression_warnings() {
                errors.require(warning.warning());
                errors.require(warning.field_ref());
            }
        })
        .integer("Validations", |policy| {
            policy.spec().validations().len().into()
        })
        .column("ParamKind", |policy| {
            param_kind_cell(policy.spec().param_kind())
        })
        .age()
        .row()
}

fn api_version(text: &str) -> Verdict {
    let (group, version) =
        split_api_version(text).ok_or("must be a version, or a group and a version")?;
    if group.is_empty() {
        Ok(())
    } else {
        names::dns_subdomain(group)
    }
    .and(names::dns1035_label(version))
}

fn variable_name(name: &str) -> Verdict {
    names::c_identifier(name)?;
    if pintle_cel::RESERVED_WORDS.contains(&name) {
        Err("must not be a reserved word of CEL")
    } else {
        Ok(())
    }
}

pub(super) fn param_kind_cell(kind: ParamKind<'_>) -> Value {
    kind.present().map_or("<unset>".into(), |kind| {
        format!("{}/{}", kind.api_version(), kind.kind()).into()
    })
}

/// Checks what both kinds of policy have. Gives what their expressions may use, with the authorizer and without.
pub(super) fn validate_common(
    spec: ValidatingAdmissionPolicySpec<'_>,
    features: Features,
    errors: &mut FieldErrors,
) -> [Env; 2] {
    errors.one_of(spec.failure_policy(), FAILURE_POLICIES);
    if let Some(kind) = spec.param_kind().present() {
        errors.check_required(kind.api_version(), api_version);
        errors.check_required(kind.kind(), |kind| {
            names::dns1035_label(&kind.to_lowercase())
        });
    }
    if let Some(matching) = errors.require_set(spec.match_constraints()) {
        validate_matching(matching, errors);
        errors.require(matching.resource_rules());
    }
    let params = spec.param_kind().is_set();
    validate_match_conditions(spec.match_conditions(), params, features, errors);

    // A message may not ask the authorizer.
    let [mut env, mut message_env] = [true, false].map(|authorizer| {
        Env::admission(AdmissionInputs {
            params,
            authorizer,
            variables: true,
        })
        .as_of(Some(features.compatible_minor()))
    });
    for variable in spec.variables() {
        errors.check_required(variable.name(), variable_name);
        if errors.require(variable.expression()) {
            if let Err(why) = env.add_variable(&variable.name(), &variable.expression()) {
                errors.invalid(variable.expression(), variable.expression(), why);
            }
            // A variable may use the authorizer, and then its value has no known type in a message.
            message_env
                .add_variable(&variable.name(), &variable.expression())
                .or_else(|_| message_env.add_variable(&variable.name(), "dyn(null)"))
                .ok();
        }
    }
    [env, message_env]
}

fn validate_policy(
    policy: ValidatingAdmissionPolicy<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let spec = policy.spec();
    let [env, message_env] = validate_common(spec, settings.features, errors);
    if spec.validations().is_empty() && spec.audit_annotations().is_empty() {
        for list in [spec.validations(), spec.audit_annotations().cast()] {
            errors.required(
                list,
                "validations or auditAnnotations must contain at least one item",
            );
        }
    }
    spec.validations()
        .iter()
        .for_each(|validation| validate_validation(validation, &env, &message_env, errors));
    errors.refuse_if(
        spec.audit_annotations().len() > 20,
        spec.audit_annotations(),
        "must not have more than 20 auditAnnotations",
    );
    errors.unique(spec.audit_annotations().iter().map(AuditAnnotation::key));
    for annotation in spec.audit_annotations() {
        errors.check_at(
            annotation.key(),
            &format!("{}/{}", policy.metadata().name(), annotation.key()),
            names::qualified_name,
        );
        if annotation.value_expression().trim().len() > 5 << 10 {
            errors.required(
                annotation.value_expression(),
                "must not exceed 5120 bytes in length",
            );
        }
        validate_expression(
            annotation.value_expression(),
            &env,
            Expect::StringOrNull,
            errors,
        );
    }
}

fn validate_validation(
    validation: Validation<'_>,
    env: &Env,
    message_env: &Env,
    errors: &mut FieldErrors,
) {
    let (message, computed) = (validation.message(), validation.message_expression());
    validate_expression(validation.expression(), env, Expect::Bool, errors);
    errors.refuse_if(
        computed.is_set() && computed.trim().is_empty(),
        computed,
        "must be non-empty if specified",
    );
    if !computed.trim().is_empty() {
        validate_expression(computed, message_env, Expect::String, errors);
    }
    errors.refuse_if(
        message.is_set() && (message.trim().is_empty() || message.trim().contains(['\r', '\n'])),
        message,
        "must be one line that is not empty",
    );
    errors.optional_one_of(
        validation.reason(),
        &["Forbidden", "Invalid", "RequestEntityTooLarge"],
    );
}

pub(super) fn bindings() -> Row {
    binding_kind::<ValidatingAdmissionPolicyBinding>("validatingadmissionpolicybindings")
        .validate(|binding, errors| validate_actions(binding.spec().validation_actions(), errors))
        .row()
}

/// What both kinds of binding have.
pub(super) fn binding_kind<T: Type + 'static>(plural: &'static str) -> Kind<T> {
    fn spec<'a>(binding: impl View<'a>) -> ValidatingAdmissionPolicyBindingSpec<'a> {
        binding
            .cast::<ValidatingAdmissionPolicyBinding<'a>>()
            .spec()
    }
    super::matching::extension::<T>(plural)
        .defaults(|mut binding| {
            binding
                .cast::<ValidatingAdmissionPolicyBinding<'static>>()
                .spec()
                .match_resources()
                .existing()
                .into_iter()
                .for_each(default_matching)
        })
        .generation()
        .validate(|binding, errors| validate_binding(spec(binding), errors))
        .column("PolicyName", |binding| {
            spec(binding).policy_name().get().into()
        })
        .column("ParamRef", |binding| match spec(binding).param_ref() {
            reference if reference.name().is_set() => format!(
                "{}/{}",
                reference.namespace().opt().unwrap_or("*"),
                reference.name()
            )
            .into(),
            reference => cells::or(selector_text(reference.selector()), "<unset>"),
        })
        .age()
}

fn validate_actions<'a>(actions: List<'a, Text<'a>>, errors: &mut FieldErrors) {
    errors.require(actions);
    actions
        .iter()
        .for_each(|action| errors.one_of(action, &["Audit", "Deny", "Warn"]));
    errors.unique(actions);
    errors.refuse_if(
        actions.contains("Deny") && actions.contains("Warn"),
        actions,
        "must not contain both Deny and Warn",
    );
}

fn validate_binding(spec: ValidatingAdmissionPolicyBindingSpec<'_>, errors: &mut FieldErrors) {
    errors.check_required(spec.policy_name(), names::dns_subdomain);
    if let Some(matching) = spec.match_resources().present() {
        validate_matching(matching, errors);
    }

    let Some(reference) = spec.param_ref().present() else {
        return;
    };
    errors.check_filled(reference.name(), names::path_segment);
    validate_selector(reference.selector(), errors);
    errors.required_one_of(reference.parameter_not_found_action(), &["Deny", "Allow"]);
    match (reference.name().is_set(), reference.selector().is_set()) {
        (false, false) => errors.required(reference, "one of name or selector must be specified"),
        (true, true) => [reference.name(), reference.selector().cast()]
            .into_iter()
            .for_each(|field| errors.forbidden(field, "name and selector are mutually exclusive")),
        _ => {}
    }
}
