//! What the chain asks of a plugin.

use std::any::Any;

use pintle_request::BoxFuture;
use pintle_value::{Status, Value};

use crate::{Attributes, Context};

/// A plugin that may wait for something.
pub trait Plugin: Send + Sync {
    /// Whether it has anything to do with this request. It is asked before each phase, so it must be quick.
    fn handles(&self, request: &Attributes<'_>) -> bool;

    /// Changes or refuses the object before it is validated.
    fn mutate<'a>(
        &'a self,
        _request: &'a Attributes<'a>,
        _object: &'a mut Value,
        _round: &'a mut Round,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(async { Ok(()) })
    }

    /// Accepts or refuses the object as it will be stored.
    fn validate<'a>(
        &'a self,
        _request: &'a Attributes<'a>,
        _object: &'a Value,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(async { Ok(()) })
    }
}

/// One pass of the mutating plugins. After a webhook's change they all run a second time, so that a
/// container that it added gets its defaults too.
#[derive(Default)]
pub struct Round {
    /// Whether this is the second pass. There is no third.
    pub is_second: bool,
    /// A plugin sets this to ask for the second pass.
    pub wants_second: bool,
    /// What that plugin keeps from the first pass to the second.
    pub memory: Option<Box<dyn Any + Send>>,
}

/// What a plugin decides.
pub(crate) type Verdict = Result<(), Status>;

/// A plugin that decides at once, from what is in memory. It is called for every request, and
/// running it twice must do no harm.
pub(crate) trait Check: Send + Sync {
    fn mutate(
        &self,
        _context: &Context,
        _request: &Attributes<'_>,
        _object: &mut Value,
    ) -> Verdict {
        Ok(())
    }

    fn validate(&self, _context: &Context, _request: &Attributes<'_>, _object: &Value) -> Verdict {
        Ok(())
    }
}

/// One enabled plugin.
pub(crate) enum Step {
    Immediate(Box<dyn Check>),
    Waiting(std::sync::Arc<dyn Plugin>),
}

impl Step {
    pub fn immediate(check: impl Check + 'static) -> Self {
        Self::Immediate(Box::new(check))
    }

    pub fn waiting(plugin: impl Plugin + 'static) -> Self {
        Self::Waiting(std::sync::Arc::new(plugin))
    }
}
