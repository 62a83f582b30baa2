//! Declares what an expression may refer to.

use std::collections::HashMap;
use std::sync::Arc;

use crate::shape::InputShape;
use crate::tree::{Input, Variable};

/// The names that expressions may use. The default has none.
#[derive(Debug, Default)]
pub struct Env {
    pub(crate) inputs: Vec<Input>,
    /// `variables`, where that name exists.
    pub(crate) variables: Option<HashMap<Box<str>, Arc<Variable>>>,
    pub(crate) declared_variables: usize,
    pub(crate) authorizer: bool,
    /// Whether `cel.bind` exists.
    pub(crate) bindings: bool,
    /// Whether `Object{}`, `JSONPatch{}` and `jsonpatch.escapeKey` exist.
    pub(crate) patches: bool,
    /// The minor version of the newest release whose functions exist; all do if there is none.
    newest: Option<u8>,
}

impl Env {
    /// Declares an input. If an evaluation leaves it unbound, it is null.
    pub fn with_input(mut self, name: &'static str, shape: Arc<InputShape>) -> Self {
        self.inputs.push(Input {
            name,
            shape,
            optional: false,
        });
        self
    }

    /// Declares an input of an optional type, which is empty when an evaluation leaves it unbound.
    pub fn with_optional_input(mut self, name: &'static str, shape: Arc<InputShape>) -> Self {
        self.inputs.push(Input {
            name,
            shape,
            optional: true,
        });
        self
    }

    /// Allows only the functions that Kubernetes 1.`minor` has. New expressions are held to those of the
    /// oldest compatible release, so that it can still run whatever this one stores.
    pub fn as_of(mut self, minor: Option<u8>) -> Self {
        self.newest = minor;
        self
    }

    /// Lets what is compiled afterwards build the mutations of an admission policy.
    pub fn with_patches(mut self) -> Self {
        self.patches = true;
        self
    }

    pub(crate) fn has_what_came_in(&self, minor: u8) -> bool {
        self.newest.is_none_or(|newest| minor <= newest)
    }

    pub(crate) fn input(&self, name: &str) -> Option<&Input> {
        self.inputs.iter().find(|input| input.name == name)
    }
}
