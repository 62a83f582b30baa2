//! One policy's expressions, and what they say about one request.

use pintle_cel::{
    AccessAnswer, AccessCheck, AdmissionInputs, Env, Evaluation, Expect, RUNTIME_BUDGET,
};
use pintle_value::{Str, Value};

use crate::conditions::{Conditions, Expression, Question};
use crate::matching::Criteria;
use crate::review::Subject;

const LONGEST_MESSAGE: usize = 5 * 1024;
const LONGEST_ANNOTATION: usize = 10 * 1024;

pub(crate) struct Policy {
    pub object: Value,
    pub criteria: Criteria,
    conditions: Conditions,
    validations: Vec<Validation>,
    annotations: Vec<(String, Expression)>,
    /// Each gives an object to apply, or a list that is a JSON patch.
    pub mutations: Vec<Expression>,
}

struct Validation {
    spec: Value,
    test: Expression,
    message: Option<Expression>,
}

pub(crate) struct Inputs<'a> {
    pub subject: &'a Subject,
    pub params: &'a Value,
    pub namespace: &'a Value,
}

impl<'a> Inputs<'a> {
    /// An evaluation with all of them bound, and a budget of its own.
    pub fn evaluation(&self, decisions: &'a [(AccessCheck, AccessAnswer)]) -> Evaluation<'a> {
        self.subject
            .evaluation(RUNTIME_BUDGET)
            .with("params", self.params)
            .with("namespaceObject", self.namespace)
            .with_decisions(decisions)
    }
}

#[derive(Default)]
pub(crate) struct Verdict {
    pub failures: Vec<Failure>,
    pub annotations: Vec<(String, String)>,
}

pub(crate) struct Failure {
    pub message: String,
    pub reason: Str,
    /// Which of the validations failed.
    pub index: usize,
    /// Whether it denies the request whatever the binding's actions are.
    pub always_denies: bool,
    /// Whether an expression gave no answer, rather than false.
    pub is_error: bool,
}

impl Failure {
    pub fn error(message: String) -> Self {
        Self {
            message,
            reason: "Invalid".into(),
            index: 0,
            always_denies: false,
            is_error: true,
        }
    }
}

impl Policy {
    pub fn compile(object: Value) -> Self {
        let spec = &object["spec"];
        let mut env = Env::admission(AdmissionInputs {
            params: true,
            authorizer: true,
            variables: true,
        });
        for variable in spec["variables"].items() {
            // One that does not compile fails the expressions that use it.
            let _ = env.add_variable(variable["name"].text(), variable["expression"].text());
        }
        let validation = |spec: &Value| Validation {
            spec: spec.clone(),
            test: Expression::compile(&env, &spec["expression"], Expect::Bool),
            message: spec
                .get("messageExpression")
                .map(|source| Expression::compile(&env, source, Expect::String)),
        };
        let annotation = |spec: &Value| {
            (
                spec["key"].text().into(),
                Expression::compile(&env, &spec["valueExpression"], Expect::StringOrNull),
            )
        };
        let conditions = Conditions::compile(&env, spec);
        let validations = spec["validations"].items().iter().map(validation).collect();
        let annotations = spec["auditAnnotations"]
            .items()
            .iter()
            .map(annotation)
            .collect();
        let env = env.with_patches();
        let mutation = |spec: &Value| match spec["patchType"].text() {
            "JSONPatch" => {
                Expression::compile(&env, &spec["jsonPatch"]["expression"], Expect::Patches)
            }
            _ => Expression::compile(
                &env,
                &spec["applyConfiguration"]["expression"],
                Expect::Object,
            ),
        };
        Self {
            criteria: Criteria::new(&spec["matchConstraints"]),
            mutations: spec["mutations"].items().iter().map(mutation).collect(),
            conditions,
            validations,
            annotations,
            object,
        }
    }

    /// Whether its match conditions hold, or why that is not known.
    pub fn applies<'a>(
        &'a self,
        inputs: &Inputs<'a>,
        decisions: &'a [(AccessCheck, AccessAnswer)],
    ) -> Result<Result<bool, String>, Question> {
        let evaluation = inputs
            .subject
            .for_conditions()
            .with("params", inputs.params);
        self.conditions.hold(evaluation.with_decisions(decisions))
    }

    pub fn fails_open(&self) -> bool {
        self.object["spec"]["failurePolicy"] == "Ignore"
    }

    pub fn evaluate<'a>(
        &'a self,
        inputs: &Inputs<'a>,
        decisions: &'a [(AccessCheck, AccessAnswer)],
    ) -> Result<Verdict, Question> {
        let error = |problem| (!self.fails_open()).then(|| Failure::error(problem));
        let mut verdict = Verdict::default();
        match self.applies(inputs, decisions)? {
            Ok(true) => {}
            outcome => {
                return Ok(Verdict {
                    failures: outcome.err().and_then(error).into_iter().collect(),
                    ..verdict
                });
            }
        }
        let mut evaluation = inputs.evaluation(decisions);
        for (index, validation) in self.validations.iter().enumerate() {
            let failure = match validation.test.evaluate(&mut evaluation)? {
                Ok(holds) if holds.is_true() => None,
                Ok(_) => Some(validation.failure(&mut evaluation)?),
                Err(problem) => error(problem),
            };
            verdict
                .failures
                .extend(failure.map(|failure| Failure { index, ..failure }));
        }
        let mut evaluation = inputs.evaluation(decisions).without_authorizer();
        for (key, expression) in &self.annotations {
            match expression.evaluate(&mut evaluation)? {
                Ok(value) => {
                    let text = value.text().trim();
                    verdict.annotations.extend((!text.is_empty()).then(|| {
                        (
                            key.clone(),
                            text.split_at(text.floor_char_boundary(LONGEST_ANNOTATION))
                                .0
                                .into(),
                        )
                    }));
                }
                Err(problem) => verdict
                    .failures
                    .extend(error(problem).map(|failure| Failure {
                        always_denies: true,
                        ..failure
                    })),
            }
        }
        Ok(verdict)
    }
}

impl Validation {
    fn failure<'a>(&'a self, evaluation: &mut Evaluation<'a>) -> Result<Failure, Question> {
        let computed = self
            .message
            .as_ref()
            .map(|message| message.evaluate(evaluation))
            .transpose()?
            .and_then(Result::ok)
            .unwrap_or_default();
        let message = match (computed.text().trim(), self.spec["message"].text().trim()) {
            (text, _)
                if !text.is_empty() && text.len() <= LONGEST_MESSAGE && !text.contains('\n') =>
            {
                text.into()
            }
            (_, "") => format!("failed expression: {}", self.test.source),
            (_, fixed) => fixed.into(),
        };
        Ok(Failure {
            reason: self.spec["reason"].as_str().unwrap_or("Invalid").into(),
            is_error: false,
            ..Failure::error(message)
        })
    }
}
