//! The calls that bind names or leave an argument unevaluated: `has`, `all`, `map`, `optMap` and the like.

use super::{Checked, Checker, constant, held_by_optional, mismatch};
use crate::syntax::{Expr, ExprKind, Fault, Literal};
use crate::tree::{Binding, Loop, LoopKind, Node, Op};
use crate::types::Type;

impl<'a> Checker<'a> {
    /// The checked macro, if the call is one.
    pub(super) fn expand_macro(
        &mut self,
        target: Option<&'a Expr>,
        name: &str,
        args: &'a [Expr],
        offset: usize,
    ) -> Option<Checked> {
        let Some(target) = target else {
            return match (name, args) {
                ("has", [selection]) => Some(self.has(selection)),
                _ => None,
            };
        };
        let (kind, names) = match (name, args) {
            ("bind", [name, value, body])
                if self.env.bindings && target.as_name() == Some("cel") =>
            {
                return Some(self.bind(value, name, body, Binding::Plain));
            }
            ("optMap", [name, body]) => return Some(self.bind(target, name, body, Binding::Map)),
            ("optFlatMap", [name, body]) => {
                return Some(self.bind(target, name, body, Binding::FlatMap));
            }
            ("or" | "orValue", [fallback]) => {
                return Some(self.fallback(target, fallback, name == "orValue", offset));
            }
            ("all", [_, _] | [_, _, _]) => (LoopKind::All, args.len() - 1),
            ("exists", [_, _] | [_, _, _]) => (LoopKind::Exists, args.len() - 1),
            ("exists_one", [_, _]) | ("exists_one" | "existsOne", [_, _, _]) => {
                (LoopKind::ExistsOne, args.len() - 1)
            }
            ("filter", [_, _]) => (LoopKind::Filter, 1),
            ("map", [_, _] | [_, _, _]) => (LoopKind::ToList, 1),
            ("sortBy", [_, _]) if self.env.has_what_came_in(34) => (LoopKind::SortBy, 1),
            ("transformList", [_, _, _] | [_, _, _, _]) => (LoopKind::ToList, 2),
            ("transformMap", [_, _, _] | [_, _, _, _]) => (LoopKind::ToMap, 2),
            ("transformMapEntry", [_, _, _] | [_, _, _, _]) => (LoopKind::ToEntries, 2),
            _ => return None,
        };
        if names == 2 && !self.env.has_what_came_in(32) {
            return None;
        }
        let (body, leading) = args.split_last()?;
        let (names, filter) = leading.split_at(names);
        Some(self.comprehension(kind, target, names, filter.first(), body))
    }

    fn has(&mut self, selection: &'a Expr) -> Checked {
        if !matches!(
            selection.kind,
            ExprKind::Select {
                optional: false,
                ..
            }
        ) {
            return Err(Fault::at(
                selection.offset,
                "the argument of has() must select a field, as in has(a.b)",
            ));
        }
        Ok(match self.check(selection)?.op {
            Op::Select { operand, field, .. } => Node {
                op: Op::Has { operand, field },
                ty: Type::BOOL,
            },
            _ => constant(&Literal::Bool(true)),
        })
    }

    fn declare(&mut self, name: &'a Expr, ty: Type) -> Result<(), Fault> {
        let name = name
            .as_name()
            .ok_or_else(|| Fault::at(name.offset, "this argument must be a simple name"))?;
        self.locals.push((name, ty));
        Ok(())
    }

    fn bind(
        &mut self,
        value_expr: &'a Expr,
        name: &'a Expr,
        body_expr: &'a Expr,
        binding: Binding,
    ) -> Checked {
        let value = self.check(value_expr)?;
        let bound = if binding == Binding::Plain {
            value.ty.clone()
        } else {
            held_by_optional(&value.ty, value_expr)?
        };
        self.declare(name, bound)?;
        let body = self.check(body_expr)?;
        self.locals.pop();
        let ty = match binding {
            Binding::Plain => body.ty.clone(),
            Binding::Map => Type::optional(body.ty.clone()),
            Binding::FlatMap => Type::optional(held_by_optional(&body.ty, body_expr)?),
        };
        Ok(Node {
            op: Op::Bind {
                parts: [value, body].into(),
                binding,
            },
            ty,
        })
    }

    fn fallback(
        &mut self,
        first: &'a Expr,
        second: &'a Expr,
        unwrap: bool,
        offset: usize,
    ) -> Checked {
        let (optional, fallback) = (self.check(first)?, self.check(second)?);
        let held = held_by_optional(&optional.ty, first)?;
        let wanted = if unwrap { held } else { Type::optional(held) };
        let Some(ty) = wanted.join(&fallback.ty) else {
            return Err(Fault::at(
                offset,
                format!("the fallback has type '{}', not '{wanted}'", fallback.ty),
            ));
        };
        Ok(Node {
            op: Op::Fallback {
                parts: [optional, fallback].into(),
                unwrap,
            },
            ty,
        })
    }

    fn comprehension(
        &mut self,
        kind: LoopKind,
        range_expr: &'a Expr,
        names: &'a [Expr],
        filter: Option<&'a Expr>,
        body_expr: &'a Expr,
    ) -> Checked {
        let range = self.check(range_expr)?;
        let (key, value) = match &range.ty {
            Type::List(item) => (Type::INT, Type::clone(item)),
            Type::Map(key, value) => (Type::clone(key), Type::clone(value)),
            Type::Dyn | Type::Unknown => (Type::Dyn, Type::Dyn),
            other => {
                return Err(Fault::at(
                    range_expr.offset,
                    format!("cannot iterate over '{other}': it must be a list or a map"),
                ));
            }
        };
        let pairs = names.len() == 2;
        let first = if pairs || matches!(range.ty, Type::Map(..)) {
            key
        } else {
            value.clone()
        };
        let outer = self.locals.len();
        for (name, ty) in names.iter().zip([first.clone(), value]) {
            self.declare(name, ty)?;
        }
        if let [a, b] = names
            && a.as_name() == b.as_name()
        {
            return Err(Fault::at(
                b.offset,
                "the two variables need different names",
            ));
        }
        let filter = filter
            .map(|filter| self.check_as(filter, &Type::BOOL))
            .transpose()?;
        let body = match kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne | LoopKind::Filter => {
                self.check_as(body_expr, &Type::BOOL)?
            }
            _ => self.check(body_expr)?,
        };
        self.locals.truncate(outer);
        let any_map = Type::map(Type::Dyn, Type::Dyn);
        let ty = match (kind, &body.ty) {
            (LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne, _) => Type::BOOL,
            (LoopKind::Filter | LoopKind::SortBy, _) => Type::list(first),
            (LoopKind::ToList, item) => Type::list(item.clone()),
            (LoopKind::ToMap, value) => Type::map(first, value.clone()),
            (LoopKind::ToEntries, entries @ Type::Map(..)) => entries.clone(),
            (LoopKind::ToEntries, entries) if entries.is_dynamic() => any_map,
            (LoopKind::ToEntries, other) => return Err(mismatch(body_expr, &any_map, other)),
        };
        Ok(Node {
            op: Op::Loop(
                Loop {
                    kind,
                    range,
                    pairs,
                    filter,
                    body,
                }
                .into(),
            ),
            ty,
        })
    }
}
