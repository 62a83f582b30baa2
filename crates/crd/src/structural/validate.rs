//! Checks a value against the keywords of a schema.

use std::cmp::Ordering;
use std::fmt::Display;

use pintle_value::{ErrorKind, FieldErrors, Map, Value, names};

use super::formats::Width;
use super::{Additional, Bound, Checks, Node, Place, Range, Type};

/// Beyond this, a float no longer tells neighbouring integers apart.
const LARGEST_EXACT_FLOAT: f64 = (1u64 << 53) as f64;
/// An object with more faults than this is not looked at further.
const MAX_FAULTS: usize = 1000;

impl Node {
    /// Reports the faults of a value. One that equals `old` has none: it was stored under an earlier schema.
    pub fn validate(
        &self,
        value: &Value,
        old: Option<&Value>,
        at: Place<'_>,
        errors: &mut FieldErrors,
    ) {
        if old == Some(value) || errors.len() >= MAX_FAULTS {
            return;
        }
        self.check_type(value, at, errors);
        if let Some(checks) = &self.checks {
            checks.validate(value, at, errors);
        }
        match (value, &self.items) {
            (Value::Object(fields), _) => self.validate_fields(fields, old, at, errors),
            (Value::Array(list), Some(items)) => {
                let earlier = items.by_key(old);
                for (index, item) in list.iter().enumerate() {
                    items
                        .node
                        .validate(item, earlier.counterpart(item), at.index(index), errors);
                }
            }
            _ => {}
        }
        if self.is_resource && !matches!(at, Place::Root) && value.as_object().is_some() {
            validate_embedded(value, at, errors);
        }
    }

    fn check_type(&self, value: &Value, at: Place<'_>, errors: &mut FieldErrors) {
        let found = match value {
            Value::Null if self.nullable => return,
            Value::Int(_) => "integer",
            Value::Float(number)
                if number.fract() == 0.0 && number.abs() <= LARGEST_EXACT_FLOAT =>
            {
                "integer"
            }
            Value::Float(_) => "number",
            Value::Bool(_) => "boolean",
            other => other.type_name(),
        };
        let wanted = match (self.ty, found) {
            (Type::Any, _)
            | (Type::Number, "integer")
            | (Type::IntOrString, "integer" | "string") => return,
            (Type::IntOrString, _) => "integer,string",
            (ty, _) => ty.declared(),
        };
        if wanted != found {
            report(
                errors,
                ErrorKind::TypeInvalid,
                at,
                found,
                format_args!("must be of type {wanted}: {found:?}"),
            );
        }
    }

    fn validate_fields(
        &self,
        fields: &Map,
        old: Option<&Value>,
        at: Place<'_>,
        errors: &mut FieldErrors,
    ) {
        for (name, value) in fields.iter() {
            match self.child(name) {
                Some(child) => child.validate(
                    value,
                    old.and_then(|old| old.get(name)),
                    at.field(name),
                    errors,
                ),
                None if matches!(self.additional, Additional::Allowed(false)) => {
                    errors.invalid(
                        at,
                        name,
                        format_args!("{} in body is a forbidden property", at.field(name).path()),
                    );
                }
                None => {}
            }
        }
    }

    /// How much of a value this node has anything to say about.
    fn reach(&self, value: &Value) -> usize {
        let fields = self
            .properties
            .iter()
            .filter_map(|(name, property)| Some(property.reach(value.get(name)?)));
        let items = self
            .items
            .iter()
            .flat_map(|items| value.items().iter().map(|item| items.node.reach(item)));
        let branches = self.checks.iter().flat_map(|checks| {
            checks
                .all_of
                .iter()
                .chain(&checks.any_of)
                .chain(&checks.one_of)
        });
        1 + fields.chain(items).sum::<usize>()
            + branches
                .map(|branch| branch.reach(value))
                .max()
                .unwrap_or(0)
    }

    fn faults(&self, value: &Value, at: Place<'_>) -> FieldErrors {
        let mut errors = FieldErrors::new();
        self.validate(value, None, at, &mut errors);
        errors
    }
}

/// Words a fault as `spec.x in body should ...`, which the tests of many operators look for.
fn report(
    errors: &mut FieldErrors,
    kind: ErrorKind,
    at: Place<'_>,
    value: impl Into<Value>,
    problem: impl Display,
) {
    errors.add(
        kind,
        at,
        Some(value.into()),
        format_args!("{} in body {problem}", at.split().1.as_str()),
    );
}

impl Checks {
    fn validate(&self, value: &Value, at: Place<'_>, errors: &mut FieldErrors) {
        if !self.enumeration.is_empty() && !self.enumeration.contains(value) {
            let choices: Vec<_> = self
                .enumeration
                .iter()
                .map(|choice| {
                    choice
                        .as_str()
                        .map_or_else(|| choice.to_string(), Into::into)
                })
                .collect();
            errors.not_supported(
                at,
                value.clone(),
                &choices.iter().map(String::as_str).collect::<Vec<_>>(),
            );
        }
        match value {
            Value::Null => return,
            Value::String(text) => self.validate_string(text, at, errors),
            Value::Int(_) | Value::Float(_) => self.validate_number(value, at, errors),
            Value::Array(items) => self.item_count.validate(items.len(), "items", at, errors),
            Value::Object(fields) => {
                self.property_count
                    .validate(fields.len(), "properties", at, errors);
                for missing in self
                    .required
                    .iter()
                    .filter(|name| !fields.contains_key(name))
                {
                    errors.required(at.field(missing), "");
                }
            }
            Value::Bool(_) | Value::Raw(_) => {}
        }
        self.validate_branches(value, at, errors);
    }

    fn validate_string(&self, text: &str, at: Place<'_>, errors: &mut FieldErrors) {
        let length = text.chars().count();
        if length > self.length.most {
            errors.too_long(at, self.length.most);
        } else if length < self.length.least {
            report(
                errors,
                ErrorKind::Invalid,
                at,
                text,
                format_args!("should be at least {} chars long", self.length.least),
            );
        } else if let Some(pattern) = self
            .pattern
            .as_ref()
            .filter(|pattern| !pattern.regex().is_ok_and(|regex| regex.is_match(text)))
        {
            report(
                errors,
                ErrorKind::Invalid,
                at,
                text,
                format_args!("should match '{}'", pattern.text),
            );
        }
        if let Some(format) = self.format.filter(|format| !(format.accepts)(text)) {
            report(
                errors,
                ErrorKind::TypeInvalid,
                at,
                text,
                format_args!("must be of type {}: {text:?}", format.name),
            );
        }
    }

    fn validate_number(&self, value: &Value, at: Place<'_>, errors: &mut FieldErrors) {
        for (bound, side, word) in [
            (self.minimum, Ordering::Greater, "greater"),
            (self.maximum, Ordering::Less, "less"),
        ] {
            let Some(Bound {
                value: limit,
                exclusive,
            }) = bound
            else {
                continue;
            };
            let order = compare(value, limit);
            if order != side && (exclusive || order.is_ne()) {
                let or_equal = if exclusive { "" } else { " or equal to" };
                report(
                    errors,
                    ErrorKind::Invalid,
                    at,
                    value.clone(),
                    format_args!("should be {word} than{or_equal} {limit}"),
                );
            }
        }
        let number = value.as_f64().unwrap_or_default();
        let too_wide = match self.width {
            Some(Width::Int32)
                if number.fract() != 0.0 || i32::try_from(number as i64).is_err() =>
            {
                Some("integer with format int32")
            }
            Some(Width::Float) if (number as f32).is_infinite() => Some("number with format float"),
            _ => None,
        };
        if let Some(wanted) = too_wide {
            let (start, rest) = at.split();
            errors.invalid(
                start,
                "",
                format_args!(
                    "Checked value must be of type {wanted} in {}",
                    rest.as_str()
                ),
            );
        }
        if let Some(factor) = self
            .multiple_of
            .filter(|factor| !is_multiple(value, *factor))
        {
            report(
                errors,
                ErrorKind::Invalid,
                at,
                value.clone(),
                format_args!("should be a multiple of {factor}"),
            );
        }
    }

    /// Kubernetes blames a failed combination on no field, and adds the faults of the branch that says the most about the value.
    fn validate_branches(&self, value: &Value, at: Place<'_>, errors: &mut FieldErrors) {
        let refuse = |errors: &mut FieldErrors, problem: &str, faults: Option<FieldErrors>| {
            let (start, rest) = at.split();
            errors.invalid(
                start,
                "",
                format_args!("{:?} must {problem}", rest.as_str()),
            );
            errors.extend(faults.into_iter().flatten());
        };
        let holds = |branch: &&Node| branch.faults(value, at).is_empty();
        let try_all = |branches: &[Node]| {
            let outcomes: Vec<_> = branches
                .iter()
                .map(|branch| (branch, branch.faults(value, at)))
                .collect();
            let valid = outcomes
                .iter()
                .filter(|(_, faults)| faults.is_empty())
                .count();
            let nearest = outcomes
                .into_iter()
                .rev()
                .filter(|_| valid == 0)
                .max_by_key(|(branch, _)| branch.reach(value));
            (valid, nearest.map(|(_, faults)| faults))
        };
        if let (_, faults @ Some(_)) = try_all(&self.any_of) {
            refuse(errors, "validate at least one schema (anyOf)", faults);
        }
        match try_all(&self.one_of) {
            (0 | 1, None) => {}
            (0, faults) => refuse(
                errors,
                "validate one and only one schema (oneOf). Found none valid",
                faults,
            ),
            (several, _) => refuse(
                errors,
                &format!(
                    "validate one and only one schema (oneOf). Found {several} valid alternatives"
                ),
                None,
            ),
        }
        for faults in self
            .all_of
            .iter()
            .map(|branch| branch.faults(value, at))
            .filter(|faults| !faults.is_empty())
        {
            errors.extend(faults);
            refuse(errors, "validate all the schemas (allOf)", None);
        }
        if self.not.as_deref().filter(holds).is_some() {
            refuse(errors, "not validate the schema (not)", None);
        }
    }
}

impl Range {
    fn validate(self, count: usize, of: &str, at: Place<'_>, errors: &mut FieldErrors) {
        if count < self.least {
            report(
                errors,
                ErrorKind::Invalid,
                at,
                count as i64,
                format_args!("should have at least {} {of}", self.least),
            );
        } else if count > self.most {
            errors.too_many(at, count, self.most);
        }
    }
}

fn compare(number: &Value, limit: f64) -> Ordering {
    match number {
        Value::Int(whole) if limit.fract() == 0.0 => i128::from(*whole).cmp(&(limit as i128)),
        _ => number
            .as_f64()
            .and_then(|number| number.partial_cmp(&limit))
            .unwrap_or(Ordering::Equal),
    }
}

fn is_multiple(number: &Value, factor: f64) -> bool {
    match number {
        _ if factor <= 0.0 => false,
        Value::Int(whole) if factor.fract() == 0.0 => i128::from(*whole) % (factor as i128) == 0,
        // Decimal fractions are inexact in binary, and 0.3 must count as a multiple of 0.1.
        _ => number
            .as_f64()
            .map(|number| number / factor)
            .is_some_and(|times| (times - times.round()).abs() <= 1e-9 * times.abs()),
    }
}

fn validate_embedded(resource: &Value, at: Place<'_>, errors: &mut FieldErrors) {
    for field in ["apiVersion", "kind"] {
        let Some(value) = resource.get(field) else {
            errors.required(at.field(field), "");
            continue;
        };
        let verdict = match value.text() {
            "" => Err("must not be empty"),
            kind if field == "kind" => names::dns1035_label(&kind.to_ascii_lowercase()),
            version if version.matches('/').count() > 1 => {
                Err("must be a version, or a group and a version")
            }
            _ => Ok(()),
        };
        if let Err(rule) = verdict {
            errors.invalid(at.field(field), value.clone(), rule);
        }
    }
    if resource.get("metadata").is_some() {
        let mut named = resource.clone();
        if named.name().is_empty() {
            named.metadata_mut().set("name", "unnamed");
        }
        let mut faults = FieldErrors::new();
        pintle_resource::meta::validate_metadata(
            &named,
            None,
            !named.namespace().is_empty(),
            names::path_segment,
            &mut faults,
        );
        for mut fault in faults {
            fault.path = at.field(fault.path.as_str()).path();
            errors.push(fault);
        }
    }
}
