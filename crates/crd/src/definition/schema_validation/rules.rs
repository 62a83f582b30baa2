//! Checks that a schema's CEL rules compile, and that their worst case is affordable.

use std::sync::Arc;

use pintle_cel::{InputShape, ItemIdentity, Program};
use pintle_value::{FieldErrors, Path, Value};

use crate::structural::{Checks, Node, Place, Range, Rule};

const RULE_LIMIT: u64 = 10_000_000;
const SCHEMA_LIMIT: u64 = 100_000_000;
/// How many expressions are named when a whole schema costs too much.
const CULPRITS: usize = 4;
const REASONS: &[&str] = &[
    "FieldValueDuplicate",
    "FieldValueForbidden",
    "FieldValueInvalid",
    "FieldValueRequired",
];

pub(super) fn validate_rules(
    root: &Node,
    old_spec: Option<&Value>,
    features: pintle_release::Features,
    at: Place<'_>,
    errors: &mut FieldErrors,
) {
    let mut walk = Walk {
        old_spec,
        compatible_minor: features.compatible_minor(),
        costs: Vec::new(),
        errors,
    };
    walk.node(
        root,
        Scope {
            occurrences: Some(1),
            has_old_self: true,
        },
        at,
    );
    let mut costs = walk.costs;
    let total = costs
        .iter()
        .map(|(cost, _)| *cost)
        .fold(0, u64::saturating_add);
    if total > SCHEMA_LIMIT {
        costs.sort_by_key(|(cost, _)| std::cmp::Reverse(*cost));
        for (_, path) in costs
            .into_iter()
            .take(CULPRITS)
            .filter(|(cost, _)| *cost >= SCHEMA_LIMIT / 100)
        {
            errors.forbidden(
                path,
                "is among the dearest of the rules that together exceed the schema's cost limit",
            );
        }
        errors.forbidden(
            at,
            over_budget(
                "estimated rule cost total for entire OpenAPIv3 schema",
                total,
                SCHEMA_LIMIT,
            ),
        );
    }
}

fn over_budget(what: &str, cost: u64, limit: u64) -> String {
    let factor = if cost / limit >= 100 {
        "more than 100".into()
    } else {
        format!("{:.2}", cost as f64 / limit as f64)
    };
    format!(
        "{what} exceeds budget by factor of {factor}x: simplify, or bound the arrays, maps and \
         strings with maxItems, maxProperties and maxLength"
    )
}

#[derive(Clone, Copy)]
struct Scope {
    /// How many values of this node one object can have; `None` if a list or map above it is unbounded.
    occurrences: Option<u64>,
    /// Whether a value here can be paired with its old self.
    has_old_self: bool,
}

struct Walk<'a> {
    old_spec: Option<&'a Value>,
    compatible_minor: u8,
    /// Each expression's estimate, and where it is.
    costs: Vec<(u64, Path)>,
    errors: &'a mut FieldErrors,
}

impl Walk<'_> {
    fn node(&mut self, node: &Node, scope: Scope, at: Place<'_>) {
        if !node.holds.rules {
            return;
        }
        let list = at.field("x-kubernetes-validations");
        if let Some(set) = &node.rules {
            for (index, rule) in set.rules.iter().enumerate() {
                self.wording(&rule.source, node, list.index(index));
                match &set.shape {
                    Some(shape) => self.expressions(rule, shape, scope, list.index(index)),
                    None => self.errors.invalid(
                        list.index(index).field("rule"),
                        rule.source["rule"].clone(),
                        "a rule needs a schema whose values have a type",
                    ),
                }
            }
        }
        let times = |range: fn(&Checks) -> Range| {
            let most = node
                .checks
                .as_deref()
                .map(|checks| range(checks).most)
                .filter(|most| *most != usize::MAX)?;
            Some(scope.occurrences?.saturating_mul(most as u64))
        };
        for (name, property) in &node.properties {
            self.node(property, scope, at.field("properties").key(name));
        }
        if let Some(values) = node.values() {
            self.node(
                values,
                Scope {
                    occurrences: times(|checks| checks.property_count),
                    ..scope
                },
                at.field("additionalProperties"),
            );
        }
        if let Some(items) = &node.items {
            let has_old_self =
                scope.has_old_self && matches!(items.identity, ItemIdentity::Keys(_));
            self.node(
                &items.node,
                Scope {
                    occurrences: times(|checks| checks.item_count),
                    has_old_self,
                },
                at.field("items"),
            );
        }
    }

    fn wording(&mut self, source: &Value, node: &Node, at: Place<'_>) {
        let has_lines = |field: &str| source[field].text().trim().contains(['\n', '\r']);
        match source["message"].as_str() {
            Some(message) if message.trim().is_empty() || has_lines("message") => {
                self.errors.invalid(
                    at.field("message"),
                    message,
                    "must be one line that is not blank",
                );
            }
            None if has_lines("rule") => self.errors.required(
                at.field("message"),
                "message must be specified if rule contains line breaks",
            ),
            _ => {}
        }
        if let Some(reason) = source["reason"]
            .as_str()
            .filter(|reason| !REASONS.contains(reason))
        {
            self.errors
                .not_supported(at.field("reason"), reason, REASONS);
        }
        if let Err(why) = node.resolve(source["fieldPath"].text()) {
            self.errors.invalid(
                at.field("fieldPath"),
                source["fieldPath"].clone(),
                format_args!("must be a valid path: {why}"),
            );
        }
    }

    fn expressions(&mut self, rule: &Rule, shape: &Arc<InputShape>, scope: Scope, at: Place<'_>) {
        let occurrences = scope
            .occurrences
            .unwrap_or_else(|| shape.most_in_a_request());
        let Some(condition) = self.compile(rule, "rule", shape, occurrences, at) else {
            return;
        };
        if condition.reads("oldSelf") && !scope.has_old_self {
            let why = "oldSelf cannot be used on the uncorrelatable portion of the schema: every \
                list above it must be of type map";
            self.errors
                .invalid(at.field("rule"), rule.source["rule"].clone(), why);
        }
        if let Some(optional) = rule
            .source
            .get("optionalOldSelf")
            .filter(|_| !condition.reads("oldSelf"))
        {
            self.errors.invalid(
                at.field("optionalOldSelf"),
                optional.clone(),
                "may not be set if oldSelf is not used in rule",
            );
        }
        if rule.source.get("messageExpression").is_some() {
            self.compile(rule, "messageExpression", shape, 1, at);
        }
    }

    fn compile(
        &mut self,
        rule: &Rule,
        field: &str,
        shape: &Arc<InputShape>,
        occurrences: u64,
        at: Place<'_>,
    ) -> Option<Program> {
        let (text, at) = (rule.source[field].text(), at.field(field));
        if text.trim().is_empty() {
            self.errors.required(at, "must not be blank");
            return None;
        }
        let compiled = rule
            .compile(field, shape, Some(self.compatible_minor))
            .or_else(|error| match self.old_spec {
                Some(old) if mentions(old, text) => rule.compile(field, shape, None),
                _ => Err(error),
            });
        let program = compiled
            .map_err(|error| self.errors.invalid(at, text, error))
            .ok()?;
        let cost = program.estimated_cost().saturating_mul(occurrences);
        self.costs.push((cost, at.path()));
        if cost > RULE_LIMIT {
            self.errors.forbidden(
                at,
                over_budget(&format!("estimated {field} cost"), cost, RULE_LIMIT),
            );
        }
        Some(program)
    }
}

fn mentions(value: &Value, text: &str) -> bool {
    *value == *text
        || value
            .items()
            .iter()
            .chain(value.fields().values())
            .any(|inner| mentions(inner, text))
}
