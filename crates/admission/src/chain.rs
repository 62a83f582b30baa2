//! The enabled plugins, run in order.

use std::sync::Arc;

use pintle_metrics::Metrics;
use pintle_net::ConfigError;
use pintle_value::{Status, Value};

use crate::catalog::{ByDefault, Make, PLUGINS, Parts};
use crate::config::read_settings;
use crate::plugin::Step;
use crate::plugins::{Escalation, StatusWriters};
use crate::timer::{self, Durations, Timer};
use crate::{AdmissionOptions, Attributes, Context, Plugin, Round};

/// The enabled plugins.
pub struct Chain {
    context: Context,
    steps: Vec<(&'static str, Step)>,
    durations: Durations,
}

impl Chain {
    /// `external` makes the webhook and policy plugins, if they are enabled, from their names and
    /// their settings (null if there are none).
    pub fn new(
        options: &AdmissionOptions,
        context: Context,
        metrics: &Metrics,
        mut external: impl FnMut(&str, &Value) -> Result<Option<Arc<dyn Plugin>>, String>,
    ) -> Result<Self, ConfigError> {
        check_names(options)?;
        let all_settings = options
            .admission_control_config_file
            .as_deref()
            .map(read_settings)
            .transpose()?
            .unwrap_or_default();
        let mut steps = vec![(
            "StatusWriters",
            Step::waiting(StatusWriters(context.clone())),
        )];
        for (name, _, make) in PLUGINS
            .iter()
            .filter(|(name, default, _)| is_enabled(options, name, default))
        {
            let (file, settings) = all_settings
                .get(*name)
                .map_or((None, &Value::Null), |(file, settings)| {
                    (Some(file), settings)
                });
            let step = match make {
                Make::Here(make) => make(&Parts {
                    context: &context,
                    options,
                    settings,
                })
                .map(Some),
                Make::Elsewhere => external(name, settings).map(|plugin| plugin.map(Step::Waiting)),
                Make::Inert => Ok(None),
                Make::Missing => Err("it is not supported".into()),
            };
            steps.extend(
                step.map_err(|problem| match file {
                    Some(file) => ConfigError::in_file(file, format_args!("{name}: {problem}")),
                    None => ConfigError(format!("the admission plugin {name}: {problem}")),
                })?
                .map(|step| (*name, step)),
            );
        }
        Ok(Self {
            context,
            steps,
            durations: timer::register(metrics),
        })
    }

    /// Runs the mutating plugins, and then RBAC's escalation check, which no flag can turn off.
    /// The object may need its normal form restored afterwards.
    pub async fn mutate(&self, request: &Attributes<'_>, object: &mut Value) -> Result<(), Status> {
        let mut round = Round::default();
        self.mutate_once(request, object, &mut round).await?;
        if round.wants_second {
            round.is_second = true;
            self.mutate_once(request, object, &mut round).await?;
        }
        match Escalation::of(request) {
            Some(escalation) => Box::pin(escalation.check(&self.context, object)).await,
            None => Ok(()),
        }
    }

    async fn mutate_once(
        &self,
        request: &Attributes<'_>,
        object: &mut Value,
        round: &mut Round,
    ) -> Result<(), Status> {
        let context = &self.context;
        let mut timer = Timer::start(&self.durations, request, "admit");
        for (name, step) in &self.steps {
            match step {
                Step::Immediate(check) => match check.mutate(context, request, object) {
                    Ok(()) => {}
                    Err(_) if Box::pin(context.catch_up()).await => {
                        timer.checked(name, check.mutate(context, request, object))?
                    }
                    refusal => timer.checked(name, refusal)?,
                },
                Step::Waiting(plugin) if plugin.handles(request) => {
                    timer
                        .waited(name, plugin.mutate(request, object, round))
                        .await?
                }
                Step::Waiting(_) => {}
            }
        }
        timer.finish();
        Ok(())
    }

    /// Asks again whether the namespace takes a new object. It may have been deleted while webhooks were asked.
    pub fn recheck_namespace(&self, request: &Attributes<'_>) -> Result<(), Status> {
        match self
            .steps
            .iter()
            .find(|(name, _)| *name == "NamespaceLifecycle")
        {
            Some((_, Step::Immediate(check))) => {
                check.mutate(&self.context, request, &mut Value::Null)
            }
            _ => Ok(()),
        }
    }

    /// Runs the validating plugins. Call it last before the write, since it charges quotas.
    pub async fn validate(&self, request: &Attributes<'_>, object: &Value) -> Result<(), Status> {
        let context = &self.context;
        let mut timer = Timer::start(&self.durations, request, "validate");
        for (name, step) in &self.steps {
            match step {
                Step::Immediate(check) => match check.validate(context, request, object) {
                    Ok(()) => {}
                    Err(_) if Box::pin(context.catch_up()).await => {
                        timer.checked(name, check.validate(context, request, object))?
                    }
                    refusal => timer.checked(name, refusal)?,
                },
                Step::Waiting(plugin) if plugin.handles(request) => {
                    timer.waited(name, plugin.validate(request, object)).await?
                }
                Step::Waiting(_) => {}
            }
        }
        timer.finish();
        Ok(())
    }
}

fn is_enabled(options: &AdmissionOptions, name: &str, default: &ByDefault) -> bool {
    let is_in = |list: &[String]| list.iter().any(|listed| listed == name);
    if options.admission_control.is_empty() {
        is_in(&options.enable_admission_plugins)
            || (*default == ByDefault::On && !is_in(&options.disable_admission_plugins))
    } else {
        is_in(&options.admission_control)
    }
}

fn check_names(options: &AdmissionOptions) -> Result<(), ConfigError> {
    let AdmissionOptions {
        enable_admission_plugins: enabled,
        disable_admission_plugins: disabled,
        admission_control: only,
        ..
    } = options;
    let is_known = |name: &str| PLUGINS.iter().any(|(known, ..)| *known == name);
    // Later releases dropped these two; turning them off is harmless.
    let disabled = disabled.iter().filter(|name| {
        !matches!(
            name.as_str(),
            "PersistentVolumeLabel" | "SecurityContextDeny"
        )
    });
    if let Some(unknown) = enabled
        .iter()
        .chain(only)
        .chain(disabled.clone())
        .find(|name| !is_known(name))
    {
        return Err(ConfigError(format!("unknown admission plugin {unknown:?}")));
    }
    if let Some(both) = disabled.clone().find(|name| enabled.contains(name)) {
        return Err(ConfigError(format!(
            "the admission plugin {both} is both enabled and disabled"
        )));
    }
    if !only.is_empty() && (!enabled.is_empty() || disabled.count() > 0) {
        return Err(ConfigError::new(
            "--admission-control cannot be used with \
             --enable-admission-plugins or --disable-admission-plugins",
        ));
    }
    Ok(())
}
