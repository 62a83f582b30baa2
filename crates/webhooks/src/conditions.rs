//! Runs the CEL expressions of webhooks and policies, asking the authorizer when they need it.

use pintle_cel::{
    AccessAnswer, AccessCheck, CompileError, Env, EvalError, Evaluation, Expect, Program,
};
use pintle_request::{Access, Authorizer, User};
use pintle_value::{Str, Value};

/// A question that must be answered before an evaluation can be tried again.
pub(crate) type Question = Box<AccessCheck>;

pub(crate) struct Expression {
    pub source: Str,
    program: Result<Program, CompileError>,
}

impl Expression {
    pub fn compile(env: &Env, source: &Value, expect: Expect) -> Self {
        Self {
            source: source.text().trim().into(),
            program: env.compile(source.text(), expect),
        }
    }

    /// The value, or the sentence that says why there is none.
    pub fn evaluate<'a>(
        &'a self,
        evaluation: &mut Evaluation<'a>,
    ) -> Result<Result<Value, String>, Question> {
        match self
            .program
            .as_ref()
            .map(|program| evaluation.value(program))
        {
            Ok(Ok(value)) => Ok(Ok(value)),
            Ok(Err(EvalError::NeedsDecision(question))) => Err(question),
            Ok(Err(error)) => Ok(Err(format!(
                "expression '{}' resulted in error: {error}",
                self.source
            ))),
            Err(error) => Ok(Err(error.to_string())),
        }
    }
}

/// `matchConditions`
pub(crate) struct Conditions(Vec<Expression>);

impl Conditions {
    pub fn compile(env: &Env, holder: &Value) -> Self {
        Self(
            holder["matchConditions"]
                .items()
                .iter()
                .map(|condition| Expression::compile(env, &condition["expression"], Expect::Bool))
                .collect(),
        )
    }

    /// Whether all hold. One that is false outweighs any that fail.
    pub fn hold<'a>(
        &'a self,
        mut evaluation: Evaluation<'a>,
    ) -> Result<Result<bool, String>, Question> {
        let mut problems = Vec::new();
        for condition in &self.0 {
            match condition.evaluate(&mut evaluation)? {
                Ok(verdict) if !verdict.is_true() => return Ok(Ok(false)),
                outcome => problems.extend(outcome.err()),
            }
        }
        Ok(if problems.is_empty() {
            Ok(true)
        } else {
            Err(problems.join("; "))
        })
    }
}

/// Repeats `attempt` until it has no more questions. Each question is dear, so the cost budget keeps them few.
pub(crate) async fn with_decisions<T>(
    authorizer: &dyn Authorizer,
    user: &User,
    attempt: impl Fn(&[(AccessCheck, AccessAnswer)]) -> Result<T, Question> + Sync,
) -> T {
    let mut decisions = Vec::new();
    loop {
        let Ok(attempted) = pintle_tasks::offload_when_long(|| attempt(&decisions)).await else {
            // The request is abandoned, and its admission is being dropped. No failure policy may let it go on.
            return std::future::pending().await;
        };
        let question = match attempted {
            Ok(outcome) => return outcome,
            Err(question) => *question,
        };
        let account = question.service_account.as_ref().map(|(namespace, name)| {
            User::new(
                &format!("system:serviceaccount:{namespace}:{name}"),
                &[
                    "system:serviceaccounts",
                    &format!("system:serviceaccounts:{namespace}"),
                ],
            )
        });
        let access = Access {
            verb: &question.verb,
            group: &question.group,
            version: "*",
            resource: &question.resource,
            subresource: &question.subresource,
            namespace: &question.namespace,
            name: &question.name,
            path: question.path.as_deref().unwrap_or_default(),
            label_selector: &question.label_selector,
            field_selector: &question.field_selector,
        };
        let answer = authorizer
            .authorize(account.as_ref().unwrap_or(user), access)
            .await;
        decisions.push((
            question,
            AccessAnswer {
                allowed: answer.allowed,
                reason: answer.reason,
                error: answer.error,
            },
        ));
    }
}
