//! MutatingAdmissionPolicies and their bindings.

use pintle_api::admissionregistration_v1::{
    MatchResources, MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding, Mutation,
};
use pintle_cel::{Env, Expect};

use super::matching::{default_matching, extension, validate_expression};
use super::policies::{binding_kind, param_kind_cell, validate_common};
use crate::prelude::*;

pub(super) fn policies() -> Row {
    extension::<MutatingAdmissionPolicy>("mutatingadmissionpolicies")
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
        .validate_with(|policy, settings, errors| {
            let spec = policy.spec();
            let [env, _] = validate_common(spec.cast(), settings.features, errors);
            validate_operations(spec.match_constraints(), errors);
            errors.required_one_of(spec.reinvocation_policy(), &["IfNeeded", "Never"]);
            errors.require(spec.mutations());
            let env = env.with_patches();
            spec.mutations()
                .iter()
                .for_each(|mutation| validate_mutation(mutation, &env, errors));
        })
        .integer("Mutations", |policy| policy.spec().mutations().len().into())
        .column("ParamKind", |policy| {
            param_kind_cell(policy.spec().param_kind())
        })
        .age()
        .row()
}

pub(super) fn bindings() -> Row {
    binding_kind::<MutatingAdmissionPolicyBinding>("mutatingadmissionpolicybindings")
        .validate(|binding, errors| validate_operations(binding.spec().match_resources(), errors))
        .row()
}

/// A delete has no object to change.
fn validate_operations(matching: MatchResources<'_>, errors: &mut FieldErrors) {
    for operation in matching
        .resource_rules()
        .iter()
        .flat_map(|rule| rule.operations().texts())
    {
        errors.one_of_at(
            matching.resource_rules().field_path().child("operations"),
            operation,
            &["*", "CONNECT", "CREATE", "UPDATE"],
        );
    }
}

fn validate_mutation(mutation: Mutation<'_>, env: &Env, errors: &mut FieldErrors) {
    let (apply, patch) = (mutation.apply_configuration(), mutation.json_patch().cast());
    let (own, other, result) = match mutation.patch_type().get() {
        "ApplyConfiguration" => (apply, patch, Expect::Object),
        "JSONPatch" => (patch, apply, Expect::Patches),
        _ => {
            return errors
                .required_one_of(mutation.patch_type(), &["ApplyConfiguration", "JSONPatch"]);
        }
    };
    if errors.require_set(own).is_some() {
        validate_expression(own.expression(), env, result, errors);
    }
    errors.refuse_if(
        other.is_set(),
        other,
        "must not be specified with this patchType",
    );
}
