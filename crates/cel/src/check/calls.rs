//! Finds the overloads that a call can mean, and checks the constants that it is given.

use pintle_value::go_regex;

use super::{Checked, Checker};
use crate::library::{self, Function, format_string};
use crate::runtime::{self, Meter, RUNTIME_BUDGET};
use crate::syntax::{Expr, Fault, Literal};
use crate::tree::{Node, Op};
use crate::types::Type;

impl<'a> Checker<'a> {
    pub(super) fn call(
        &mut self,
        target: Option<&'a Expr>,
        name: &str,
        args: &'a [Expr],
        offset: usize,
    ) -> Checked {
        if let Some(expanded) = self.expand_macro(target, name, args, offset) {
            return expanded;
        }
        // In `sets.contains(a, b)`, what looks like a receiver is part of the function's name.
        let qualified = target
            .and_then(Expr::as_name)
            .map(|namespace| format!("{namespace}.{name}"));
        let (target, name) = match &qualified {
            Some(qualified) if !library::overloads(qualified).is_empty() => {
                (None, qualified.as_str())
            }
            _ => (target, name),
        };
        let outer = self.mixed_literals;
        self.mixed_literals |= name == "format";
        let mut nodes = Vec::with_capacity(args.len() + 1);
        for expr in target.into_iter().chain(args) {
            nodes.push(self.check(expr)?);
        }
        self.mixed_literals = outer;
        self.resolve(name, target.is_some(), nodes)
            .map_err(|message| Fault::at(offset, message))
    }

    fn resolve(&self, name: &str, method: bool, mut args: Vec<Node>) -> Result<Node, String> {
        let mut known = library::overloads(name)
            .iter()
            .filter(|it| self.env.has_what_came_in(it.since))
            .filter(|_| self.env.patches || !name.starts_with("jsonpatch."))
            .peekable();
        if known.peek().is_none() {
            return Err(format!("undeclared reference to '{name}'"));
        }
        let (mut candidates, mut result) = (Vec::<&Function>::new(), None::<Type>);
        for overload in known.filter(|it| it.method == method && it.parameters.len() == args.len())
        {
            let mut bindings = [Type::Unknown, Type::Unknown];
            if overload
                .parameters
                .iter()
                .zip(&args)
                .all(|(parameter, arg)| parameter.accepts(&arg.ty, &mut bindings))
            {
                let ty = overload.result.substitute(&bindings);
                result = Some(match result {
                    Some(earlier) => earlier.same(&ty).unwrap_or(Type::Dyn),
                    None => ty,
                });
                if !candidates
                    .iter()
                    .any(|candidate| std::ptr::eq(*candidate, overload.function))
                {
                    candidates.push(overload.function);
                }
            }
        }
        let Some(ty) = result else {
            let types: Vec<_> = args.iter().map(|arg| arg.ty.to_string()).collect();
            return Err(format!(
                "found no matching overload for '{name}' applied to '({})'",
                types.join(", ")
            ));
        };
        check_constants(name, &candidates, &mut args)?;
        Ok(Node {
            op: Op::Call {
                candidates: candidates.into(),
                args: args.into(),
            },
            ty,
        })
    }
}

/// `optional.of(node)`
pub(super) fn some(node: Node) -> Node {
    let candidates = library::overloads("optional.of")
        .iter()
        .map(|overload| overload.function)
        .collect();
    Node {
        ty: Type::optional(node.ty.clone()),
        op: Op::Call {
            candidates,
            args: [node].into(),
        },
    }
}

/// Refuses the constants that would fail on every evaluation, and compiles constant patterns.
fn check_constants(
    function: &str,
    candidates: &[&Function],
    args: &mut [Node],
) -> Result<(), String> {
    match (function, args) {
        ("matches" | "find" | "findAll", [_, pattern, ..]) => {
            if let Op::Constant(Literal::String(text)) = &pattern.op {
                let regex = go_regex::compile(text)
                    .map_err(|error| format!("invalid {function} argument: {error}"))?;
                pattern.op = Op::Pattern(regex.into(), text.chars().count());
            }
        }
        (
            "bool" | "double" | "duration" | "int" | "string" | "timestamp" | "uint",
            [
                Node {
                    op: Op::Constant(literal),
                    ..
                },
            ],
        ) => {
            let (argument, context) = ([runtime::constant(literal)], Meter::new(RUNTIME_BUDGET));
            if let Some(Err(error)) = candidates.first().map(|conversion| {
                pintle_value::effort::in_full(|| (conversion.call)(&argument, &context))
            }) {
                return Err(format!("invalid {function} argument: {error}"));
            }
        }
        (
            "format",
            [
                Node {
                    op: Op::Constant(Literal::String(text)),
                    ..
                },
                Node {
                    op: Op::List(items),
                    ..
                },
            ],
        ) => {
            format_string::check(
                text,
                items.iter().map(|item| {
                    if item.optional {
                        &Type::Dyn
                    } else {
                        &item.value.ty
                    }
                }),
            )?;
        }
        _ => {}
    }
    Ok(())
}
