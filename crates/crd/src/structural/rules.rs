//! `x-kubernetes-validations`: the CEL rules of a schema.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use pintle_cel::{
    CompileError, Env, EvalError, Evaluation, Expect, InputShape, Program, RUNTIME_BUDGET,
};
use pintle_release::Gate;
use pintle_value::{ErrorKind, FieldErrors, Value};

use super::{Node, Place, Type};

const LONGEST_MESSAGE: usize = 5 * 1024;

/// The rules of one node.
pub(crate) struct RuleSet {
    /// `None` if the node has no type that CEL can express.
    pub shape: Option<Arc<InputShape>>,
    pub rules: Box<[Rule]>,
}

pub(crate) struct Rule {
    /// The ValidationRule.
    pub source: Value,
    /// Its `fieldPath`, spelt as the continuation of an error's path.
    field_suffix: String,
    condition: OnceLock<Result<Program, CompileError>>,
    message: OnceLock<Option<Program>>,
}

impl RuleSet {
    pub(super) fn new(sources: &[Value], shape: Option<Arc<InputShape>>, node: &Node) -> Self {
        let rule = |source: &Value| Rule {
            field_suffix: node
                .resolve(source["fieldPath"].text())
                .map(|(_, spelling)| spelling)
                .unwrap_or_default(),
            source: source.clone(),
            condition: OnceLock::new(),
            message: OnceLock::new(),
        };
        Self {
            shape,
            rules: sources.iter().map(rule).collect(),
        }
    }
}

impl Rule {
    fn has_optional_old_self(&self) -> bool {
        self.source["optionalOldSelf"].is_true()
    }

    /// Compiles the `rule` or the `messageExpression`.
    pub fn compile(
        &self,
        field: &str,
        shape: &Arc<InputShape>,
        newest: Option<u8>,
    ) -> Result<Program, CompileError> {
        let declare_old = if self.has_optional_old_self() {
            Env::with_optional_input
        } else {
            Env::with_input
        };
        let env = declare_old(
            Env::default()
                .as_of(newest)
                .with_input("self", shape.clone()),
            "oldSelf",
            shape.clone(),
        );
        env.compile(
            self.source[field].text(),
            if field == "rule" {
                Expect::Bool
            } else {
                Expect::String
            },
        )
    }

    /// The rule's `message`, or else its text.
    fn label(&self) -> &str {
        self.source["message"]
            .as_str()
            .unwrap_or(self.source["rule"].text())
            .trim()
    }
}

/// Which rules to run. A rule that does not compare with the old value is forgiven while its value stays as it was.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    Binding,
    Forgiven,
}

struct Run<'a, 'e> {
    shows_values: bool,
    ratchets: bool,
    pass: Pass,
    evaluation: Evaluation<'a>,
    errors: &'e mut FieldErrors,
}

impl Node {
    /// Runs the rules of this node and of all below it, against one budget.
    pub fn run_rules(
        &self,
        value: &Value,
        old: Option<&Value>,
        pass: Pass,
        at: Place<'_>,
        errors: &mut FieldErrors,
    ) {
        let has = |gate| {
            self.features
                .as_ref()
                .is_none_or(|features| features.has(gate))
        };
        let _ = Run {
            pass,
            shows_values: has(Gate::FailedRulesShowValues),
            ratchets: has(Gate::CRDValidationRatcheting),
            evaluation: Evaluation::new(RUNTIME_BUDGET),
            errors,
        }
        .visit(self, value, old, false, at);
    }
}

impl<'a> Run<'a, '_> {
    /// Breaks when a limit is reached.
    fn visit(
        &mut self,
        node: &'a Node,
        value: &'a Value,
        old: Option<&'a Value>,
        unchanged: bool,
        at: Place<'_>,
    ) -> ControlFlow<()> {
        let old = old.filter(|old| !old.is_null());
        if !node.holds.rules
            || value.is_null()
            || (self.pass == Pass::Forgiven && old.is_none() && !unchanged)
        {
            return ControlFlow::Continue(());
        }
        let unchanged = unchanged || old == Some(value);
        if let Some(RuleSet {
            shape: Some(shape),
            rules,
        }) = node.rules.as_deref()
        {
            self.evaluation.bind("self", Some(value));
            self.evaluation.bind("oldSelf", old);
            for rule in rules {
                self.run(rule, (node.ty, shape), value, old.is_some(), unchanged, at)?;
            }
        }
        for (name, field) in value.fields().iter() {
            let old = old.and_then(|old| old.get(name));
            if let Some(property) = node.property(name) {
                self.visit(property, field, old, unchanged, at.field(name))?;
            } else if let Some(values) = node.values() {
                self.visit(values, field, old, unchanged, at.key(name))?;
            }
        }
        if let Some(items) = node.items.as_ref().filter(|items| items.node.holds.rules) {
            let earlier = items.by_key(old);
            for (index, item) in value.items().iter().enumerate() {
                self.visit(
                    &items.node,
                    item,
                    earlier.counterpart(item),
                    unchanged,
                    at.index(index),
                )?;
            }
        }
        ControlFlow::Continue(())
    }

    fn run(
        &mut self,
        rule: &'a Rule,
        (ty, shape): (Type, &Arc<InputShape>),
        value: &Value,
        has_old: bool,
        unchanged: bool,
        at: Place<'_>,
    ) -> ControlFlow<()> {
        let shown = ty.declared();
        let condition = rule
            .condition
            .get_or_init(|| rule.compile("rule", shape, None));
        let is_transition = condition
            .as_ref()
            .is_ok_and(|program| program.reads("oldSelf"));
        let pass = if unchanged && self.ratchets && !is_transition {
            Pass::Forgiven
        } else {
            Pass::Binding
        };
        if pass != self.pass || (is_transition && !has_old && !rule.has_optional_old_self()) {
            return ControlFlow::Continue(());
        }
        let outcome = condition
            .as_ref()
            .map_err(|error| EvalError::Failed(error.to_string()))
            .and_then(|program| self.evaluation.test(program));
        match outcome {
            Ok(true) => {}
            Ok(false) if !self.shows_values => self.refuse(rule, shape, Some(shown.into()), at),
            Ok(false) => self.refuse(
                rule,
                shape,
                (!matches!(shown, "object" | "array")).then(|| value.clone()),
                at,
            ),
            Err(EvalError::CostLimit) => {
                let why = format_args!(
                    "'{}': no further validation rules will be run due to call cost exceeds limit for rule: {}",
                    EvalError::CostLimit,
                    rule.label()
                );
                self.errors.invalid(at, shown, why);
                return ControlFlow::Break(());
            }
            Err(error) => {
                self.errors.invalid(
                    at,
                    shown,
                    format_args!("{error} evaluating rule: {}", rule.label()),
                );
                if !error.is_about_data() {
                    return ControlFlow::Break(());
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn refuse(
        &mut self,
        rule: &'a Rule,
        shape: &Arc<InputShape>,
        shown: Option<Value>,
        at: Place<'_>,
    ) {
        let program = rule
            .message
            .get_or_init(|| rule.compile("messageExpression", shape, None).ok());
        let computed = program
            .as_ref()
            .and_then(|program| self.evaluation.value(program).ok())
            .unwrap_or_default();
        let message = match computed.text().trim() {
            text if !text.is_empty()
                && text.len() <= LONGEST_MESSAGE
                && !text.contains(['\n', '\r']) =>
            {
                text.into()
            }
            _ if rule.source.get("message").is_some() => rule.label().into(),
            _ => format!("failed rule: {}", rule.label()),
        };
        let path = format!("{}{}", at.path().as_str(), rule.field_suffix);
        let (kind, value) = match rule.source["reason"].text() {
            "FieldValueForbidden" => (ErrorKind::Forbidden, None),
            "FieldValueRequired" => (ErrorKind::Required, None),
            "FieldValueDuplicate" => (ErrorKind::Duplicate, shown),
            _ => (ErrorKind::Invalid, shown),
        };
        self.errors
            .add(kind, path.trim_start_matches('.'), value, message);
    }
}
