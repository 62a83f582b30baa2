//! From a verified token's claims to a user.

use pintle_cel::{Env, Evaluation, Expect, Program, RUNTIME_BUDGET};
use pintle_net::check_fields;
use pintle_request::User;
use pintle_value::{Str, Value, format_str, names};

use crate::jose::strings;

pub(super) struct Mapping {
    claim_rules: Vec<Rule>,
    name: Source,
    groups: Option<Source>,
    uid: Option<Source>,
    extra: Vec<(Str, Program)>,
    user_rules: Vec<Rule>,
}

enum Source {
    Claim { name: String, prefix: String },
    Expression(Program),
}

enum Rule {
    Claim { name: String, required: String },
    Expression { program: Program, message: String },
}

impl Mapping {
    pub fn new(settings: &Value) -> Result<Self, String> {
        let (mappings, claims) = (&settings["claimMappings"], Env::claims());
        check_fields(
            mappings,
            "claimMappings",
            &["username{}", "groups{}", "uid{}", "extra[{}]"],
        )?;
        let rules = |list: &str, env: &Env, fields: &[&str]| {
            let rule = |(n, rule)| Rule::new(rule, &format!("{list}[{n}]"), env, fields);
            settings[list]
                .items()
                .iter()
                .enumerate()
                .map(rule)
                .collect::<Result<Vec<_>, _>>()
        };
        let mut mapping = Self {
            claim_rules: rules(
                "claimValidationRules",
                &claims,
                &["claim", "requiredValue", "expression", "message"],
            )?,
            name: Source::new(mappings, "username", &claims)?
                .ok_or("claimMappings.username needs a claim or an expression")?,
            groups: Source::new(mappings, "groups", &claims)?,
            uid: Source::new(mappings, "uid", &claims)?,
            extra: Vec::new(),
            user_rules: rules(
                "userValidationRules",
                &Env::user(),
                &["expression", "message"],
            )?,
        };
        for (position, extra) in mappings["extra"].items().iter().enumerate() {
            mapping.add_extra(extra, &format!("claimMappings.extra[{position}]"), &claims)?;
        }
        mapping.require_verified_email()?;
        Ok(mapping)
    }

    fn add_extra(&mut self, extra: &Value, at: &str, claims: &Env) -> Result<(), String> {
        check_fields(extra, at, &["key", "valueExpression"])?;
        let key = extra["key"].text();
        let domain = format!(".{}", key.split('/').next().unwrap_or_default());
        if names::domain_prefixed_path(key).is_err() || key.contains(char::is_uppercase) {
            return Err(format!(
                "{at}.key must be a lower-case domain and path, such as example.com/team"
            ));
        }
        if domain.ends_with(".k8s.io")
            || domain.ends_with(".kubernetes.io")
            || self.extra.iter().any(|(other, _)| other == key)
        {
            return Err(format!("{at}.key is reserved or repeated"));
        }
        self.extra.push((
            key.into(),
            compile(claims, extra, at, "valueExpression", Expect::Any)?,
        ));
        Ok(())
    }

    /// Many issuers let people enter any address, so a name made from one must be checked somewhere.
    fn require_verified_email(&self) -> Result<(), String> {
        let Source::Expression(name) = &self.name else {
            return Ok(());
        };
        let rules = self.claim_rules.iter().filter_map(|rule| match rule {
            Rule::Expression { program, .. } => Some(program),
            Rule::Claim { .. } => None,
        });
        let mut programs = rules
            .chain(self.extra.iter().map(|(_, program)| program))
            .chain([name]);
        if name.selects("claims", "email")
            && !programs.any(|program| program.selects("claims", "email_verified"))
        {
            return Err(
                "claimMappings.username.expression uses claims.email, so an \
                 expression must use claims.email_verified"
                    .into(),
            );
        }
        Ok(())
    }

    /// The claim that holds the groups, unless an expression does.
    pub fn groups_claim(&self) -> Option<&str> {
        match &self.groups {
            Some(Source::Claim { name, .. }) => Some(name),
            _ => None,
        }
    }

    pub fn user(&self, claims: &Value) -> Result<User, String> {
        self.claim_rules
            .iter()
            .try_for_each(|rule| rule.check("claims", claims))?;
        let is_email = matches!(&self.name, Source::Claim { name, .. } if name == "email");
        if is_email
            && claims
                .get("email_verified")
                .is_some_and(|verified| !verified.is_true())
        {
            return Err("the token's e-mail address is not verified".into());
        }
        let mut user = User {
            name: self.name.text(claims)?,
            ..User::default()
        };
        if user.name.is_empty() {
            return Err("the token maps to an empty user name".into());
        }
        user.groups = self
            .groups
            .as_ref()
            .map(|source| source.texts(claims))
            .transpose()?
            .unwrap_or_default();
        user.uid = self
            .uid
            .as_ref()
            .map(|source| source.text(claims))
            .transpose()?
            .unwrap_or_default();
        for (key, program) in &self.extra {
            let values = prefixed_texts(&evaluate(program, claims)?, "")?;
            user.extra
                .extend((!values.is_empty()).then(|| (key.clone(), values)));
        }
        Ok(user)
    }

    pub fn check_user(&self, user: &User) -> Result<(), String> {
        if self.user_rules.is_empty() {
            return Ok(());
        }
        let mut info = pintle_value::value!({"username": "", "uid": "", "groups": [], "extra": {}});
        info.fields_mut().extend(
            user.to_value()
                .fields()
                .iter()
                .map(|(key, field)| (key, field.clone())),
        );
        self.user_rules
            .iter()
            .try_for_each(|rule| rule.check("user", &info))
    }
}

impl Source {
    fn new(mappings: &Value, field: &str, env: &Env) -> Result<Option<Self>, String> {
        let mapping = &mappings[field];
        let at = format!("claimMappings.{field}");
        let takes_prefix = field != "uid";
        check_fields(
            mapping,
            &at,
            if takes_prefix {
                &["claim", "expression", "prefix"]
            } else {
                &["claim", "expression"]
            },
        )?;
        match (
            mapping["claim"].text(),
            mapping["expression"].text(),
            mapping["prefix"].as_str(),
        ) {
            ("", "", _) => Ok(None),
            (_, "", None) if takes_prefix => Err(format!(
                "{at}.prefix is required with a claim; it may be \"\""
            )),
            (name, "", prefix) => Ok(Some(Self::Claim {
                name: name.into(),
                prefix: prefix.unwrap_or_default().into(),
            })),
            ("", _, None) => Ok(Some(Self::Expression(compile(
                env,
                mapping,
                &at,
                "expression",
                Expect::Any,
            )?))),
            _ => Err(format!("{at}.expression excludes claim and prefix")),
        }
    }

    fn read(&self, claims: &Value) -> Result<(Value, &str), String> {
        match self {
            Self::Claim { name, prefix } => Ok((claims[name.as_str()].clone(), prefix)),
            Self::Expression(program) => Ok((evaluate(program, claims)?, "")),
        }
    }

    fn text(&self, claims: &Value) -> Result<Str, String> {
        let (found, prefix) = self.read(claims)?;
        let text = found
            .as_str()
            .ok_or("the token's user name or uid is missing, or is not a string")?;
        Ok(if text.is_empty() {
            Str::default()
        } else {
            format_str!("{prefix}{text}")
        })
    }

    fn texts(&self, claims: &Value) -> Result<Vec<Str>, String> {
        self.read(claims)
            .and_then(|(found, prefix)| prefixed_texts(&found, prefix))
    }
}

impl Rule {
    fn new(rule: &Value, at: &str, env: &Env, fields: &[&str]) -> Result<Self, String> {
        check_fields(rule, at, fields)?;
        match ["claim", "requiredValue", "expression", "message"].map(|field| rule[field].text()) {
            [name, required, "", ""] if !name.is_empty() => Ok(Self::Claim {
                name: name.into(),
                required: required.into(),
            }),
            ["", "", source, message] if !source.is_empty() => {
                let message = if message.is_empty() { source } else { message }.into();
                Ok(Self::Expression {
                    program: compile(env, rule, at, "expression", Expect::Bool)?,
                    message,
                })
            }
            _ => Err(format!(
                "{at} needs either a claim and its requiredValue, or an expression and its message"
            )),
        }
    }

    fn check(&self, input_name: &'static str, input: &Value) -> Result<(), String> {
        match self {
            Self::Claim { name, required } if input[name.as_str()] == required.as_str() => Ok(()),
            Self::Claim { name, .. } => Err(format!(
                "the token's {name} claim does not have the required value"
            )),
            Self::Expression { program, message } => match Evaluation::new(RUNTIME_BUDGET)
                .with(input_name, input)
                .test(program)
            {
                Ok(true) => Ok(()),
                Ok(false) => Err(format!("the token fails a rule: {message}")),
                Err(error) => Err(format!("a rule cannot be evaluated: {error}")),
            },
        }
    }
}

fn compile(
    env: &Env,
    settings: &Value,
    at: &str,
    field: &str,
    expect: Expect,
) -> Result<Program, String> {
    env.compile(settings[field].text(), expect)
        .map_err(|error| format!("{at}.{field}: {error}"))
}

fn evaluate(program: &Program, claims: &Value) -> Result<Value, String> {
    let result = Evaluation::new(RUNTIME_BUDGET)
        .with("claims", claims)
        .value(program);
    result.map_err(|error| format!("a claim mapping cannot be evaluated: {error}"))
}

fn prefixed_texts(found: &Value, prefix: &str) -> Result<Vec<Str>, String> {
    let texts = strings(found).ok_or("the token's groups or extra attributes are not strings")?;
    Ok(texts
        .into_iter()
        .filter(|text| !text.is_empty())
        .map(|text| format_str!("{prefix}{text}"))
        .collect())
}
