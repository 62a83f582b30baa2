//! Walks the checked tree.

use super::Evaluation;
use crate::library::{self, Function};
use crate::price::{self, Price};
use crate::runtime::{EvalError, List, Map, Outcome, Val, constant, failure, to_text};
use crate::scalars::access::AccessCheck;
use crate::tree::{Binding, Input, Item, Loop, LoopKind, Node, Op, Variable};
use crate::types::Type;

/// Bounds the recursion of comparing, printing and dropping what an expression builds.
const MAX_NESTING: usize = 200;
const MAX_ARGUMENTS: usize = 4;

/// Folds the operands of `&&` or `||`. A decisive operand wins over an error in any other.
struct Verdict {
    decisive: bool,
    error: Option<EvalError>,
}

impl Verdict {
    fn is_settled_by(&mut self, operand: Result<bool, EvalError>) -> Result<bool, EvalError> {
        match operand {
            Err(error) if error.is_about_data() => {
                self.error.get_or_insert(error);
                Ok(false)
            }
            _ => Ok(operand? == self.decisive),
        }
    }

    fn unsettled<'a>(self) -> Outcome<'a> {
        self.error.map_or(Ok(Val::Bool(!self.decisive)), Err)
    }
}

impl<'a> Evaluation<'a> {
    pub(super) fn eval(&mut self, node: &'a Node) -> Outcome<'a> {
        let value = match &node.op {
            Op::Constant(literal) => Ok(constant(literal)),
            Op::Pattern(regex, length) => Ok(Val::Pattern(regex, *length)),
            Op::TypeName(name) => Ok(Val::Type(name)),
            Op::Input(input) => self.input(input),
            Op::Authorizer { .. } if !self.has_authorizer => {
                Err(failure("no such attribute(s): authorizer"))
            }
            Op::Authorizer { request_resource } => Ok(self.authorizer(*request_resource)),
            Op::Variable(variable) => self.variable(variable),
            Op::Local(slot) => self.context.charge(1).map(|()| self.locals[*slot].clone()),
            Op::Select {
                operand,
                field,
                optional,
            } => self.select(operand, field, *optional),
            Op::Has { operand, field } => self.has(operand, field),
            Op::Index {
                operand,
                index,
                optional,
            } => self.index(operand, index, *optional),
            Op::Call { candidates, args } => self.call(candidates, args),
            Op::Logic { decisive, operands } => self.logic(*decisive, operands),
            Op::Conditional(parts) => self
                .truth(&parts[0])
                .and_then(|holds| self.eval(&parts[if holds { 1 } else { 2 }])),
            Op::List(items) => self.list(items),
            Op::Map(entries) => self.map(entries, &node.ty),
            Op::Loop(comprehension) => self.comprehension(comprehension),
            Op::Fallback { parts, unwrap } => self.fallback(parts, *unwrap),
            Op::Bind { parts, binding } => self.bound(parts, *binding),
        };
        match value {
            Ok(value) if value.depth() > MAX_NESTING => {
                Err(failure("the value is nested too deeply"))
            }
            value => value,
        }
    }

    fn truth(&mut self, node: &'a Node) -> Result<bool, EvalError> {
        match self.eval(node)? {
            Val::Bool(holds) => Ok(holds),
            _ => Err(EvalError::NoOverload),
        }
    }

    fn json_input(&self, name: &str) -> Option<&'a pintle_value::Value> {
        self.inputs
            .iter()
            .find(|(bound, _)| *bound == name)
            .map(|(_, value)| *value)
    }

    fn input(&self, input: &'a Input) -> Outcome<'a> {
        self.context.charge(1)?;
        let value = self
            .json_input(input.name)
            .map(|json| Val::from_json(json, &input.shape))
            .transpose()?;
        Ok(if input.optional {
            Val::optional(value)
        } else {
            value.unwrap_or(Val::Null)
        })
    }

    fn authorizer(&self, request_resource: bool) -> Val<'a> {
        let request = self.json_input("request").filter(|_| request_resource);
        Val::Check(
            request
                .map(AccessCheck::about_request)
                .unwrap_or_default()
                .into(),
        )
    }

    fn variable(&mut self, variable: &'a Variable) -> Outcome<'a> {
        self.context.charge(2)?;
        if let Some(Some(known)) = self.variables.get(variable.slot) {
            return known.clone();
        }
        let outer = std::mem::take(&mut self.locals);
        let outcome = variable
            .program
            .as_ref()
            .map_err(failure)
            .and_then(|program| self.run(program));
        self.locals = outer;
        let outcome = outcome.map_err(|error| match error {
            _ if error.is_about_data() => failure(format_args!(
                "composited variable {:?} fails to evaluate: {error}",
                variable.name
            )),
            limit => limit,
        });
        self.variables
            .resize(self.variables.len().max(variable.slot + 1), None);
        self.variables[variable.slot] = Some(outcome.clone());
        outcome
    }

    fn select(&mut self, operand: &'a Node, field: &str, optional: bool) -> Outcome<'a> {
        let holder = self.eval(operand)?;
        self.context.charge(1)?;
        step(
            holder,
            optional,
            |holder| Ok(field_of(holder, field)),
            |_| failure(format_args!("no such key: {field}")),
        )
    }

    fn has(&mut self, operand: &'a Node, field: &str) -> Outcome<'a> {
        Ok(Val::Bool(match &self.eval(operand)? {
            Val::Optional(holder) => holder
                .as_ref()
                .is_some_and(|holder| field_of(holder, field).is_some()),
            Val::List(_) => return Err(EvalError::NoOverload),
            holder => field_of(holder, field).is_some(),
        }))
    }

    fn index(&mut self, operand: &'a Node, index: &'a Node, optional: bool) -> Outcome<'a> {
        let (holder, key) = (self.eval(operand)?, self.eval(index)?);
        self.context.charge(1)?;
        let look_up = |holder: &Val<'a>| match (holder, &key) {
            (Val::Map(map), _) => Ok(map.get(&key)),
            (Val::List(list), Val::Int(at)) => {
                Ok(usize::try_from(*at).ok().and_then(|at| list.get(at)))
            }
            (Val::List(list), Val::Uint(at)) => {
                Ok(usize::try_from(*at).ok().and_then(|at| list.get(at)))
            }
            (Val::List(list), Val::Double(at)) if at.fract() == 0.0 && *at >= 0.0 => {
                Ok(list.get(*at as usize))
            }
            (Val::List(_), _) => Err(EvalError::NoOverload),
            _ => Ok(None),
        };
        step(holder, optional, look_up, |holder| {
            let problem = if matches!(holder, Val::List(_)) {
                "index out of bounds"
            } else {
                "no such key"
            };
            failure(format_args!(
                "{problem}: {}",
                to_text(&key).unwrap_or_default()
            ))
        })
    }

    fn call(&mut self, candidates: &[&'static Function], nodes: &'a [Node]) -> Outcome<'a> {
        let mut slots = [const { Val::Null }; MAX_ARGUMENTS];
        for (slot, node) in slots.iter_mut().zip(nodes) {
            *slot = self.eval(node)?;
        }
        self.dispatch(candidates, &slots[..nodes.len().min(MAX_ARGUMENTS)])
    }

    fn dispatch(&self, candidates: &[&'static Function], args: &[Val<'a>]) -> Outcome<'a> {
        let size = |index: usize| args.get(index).map_or(0, Val::size);
        for function in candidates {
            // A search is paid for before it runs, since it can be far dearer than its arguments are long.
            let in_advance = matches!(
                function.price,
                Price::Pattern | Price::UnestimatedPattern | Price::Pairs(_)
            );
            if in_advance {
                self.context.charge(function.price.of(size))?;
            }
            match (function.call)(args, &self.context) {
                Err(EvalError::NoOverload) => {}
                outcome if in_advance => return outcome,
                outcome => return self.context.charge(function.price.of(size)).and(outcome),
            }
        }
        Err(EvalError::NoOverload)
    }

    fn logic(&mut self, decisive: bool, operands: &'a [Node]) -> Outcome<'a> {
        let mut verdict = Verdict {
            decisive,
            error: None,
        };
        for operand in operands {
            if verdict.is_settled_by(self.truth(operand))? {
                return Ok(Val::Bool(decisive));
            }
        }
        verdict.unsettled()
    }

    fn item(&mut self, item: &'a Item) -> Result<Option<Val<'a>>, EvalError> {
        let value = self.eval(&item.value)?;
        if item.optional {
            held(value)
        } else {
            Ok(Some(value))
        }
    }

    /// Kubernetes builds a constant literal once and so never charges for it.
    fn charge_literal(
        &self,
        price: u64,
        mut items: impl ExactSizeIterator<Item = &'a Item>,
    ) -> Result<(), EvalError> {
        let bulk = items.len() as u64 / 32;
        self.context.charge(
            if items.all(|item| matches!(item.value.op, Op::Constant(_))) {
                bulk
            } else {
                price + bulk
            },
        )
    }

    fn list(&mut self, items: &'a [Item]) -> Outcome<'a> {
        self.charge_literal(price::LIST_LITERAL, items.iter())?;
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.extend(self.item(item)?);
        }
        Ok(Val::List(List::built(values)))
    }

    fn map(&mut self, entries: &'a [(Node, Item)], ty: &'a Type) -> Outcome<'a> {
        self.charge_literal(price::MAP_LITERAL, entries.iter().map(|(_, item)| item))?;
        let mut values = Vec::with_capacity(entries.len());
        for (key, item) in entries {
            let key = self.eval(key)?;
            values.extend(self.item(item)?.map(|value| (key, value)));
        }
        let record = if let Type::Record(name) = ty {
            Some(&**name)
        } else {
            None
        };
        Map::named(record, values).map(Val::Map)
    }

    fn fallback(&mut self, [first, second]: &'a [Node; 2], unwrap: bool) -> Outcome<'a> {
        match held(self.eval(first)?)? {
            None => self.eval(second),
            Some(value) if unwrap => Ok(value),
            present => Ok(Val::optional(present)),
        }
    }

    fn bound(&mut self, [value, body]: &'a [Node; 2], binding: Binding) -> Outcome<'a> {
        let value = self.eval(value)?;
        let Some(value) = (if binding == Binding::Plain {
            Some(value)
        } else {
            held(value)?
        }) else {
            return Ok(Val::Optional(None));
        };
        self.locals.push(value);
        let outcome = self.eval(body);
        self.locals.pop();
        Ok(if binding == Binding::Map {
            Val::optional(Some(outcome?))
        } else {
            outcome?
        })
    }

    fn comprehension(&mut self, comprehension: &'a Loop) -> Outcome<'a> {
        let outer = self.locals.len();
        let outcome = match self.eval(&comprehension.range)? {
            Val::List(list) => {
                let mut turns =
                    list.iter()
                        .enumerate()
                        .map(|(index, item)| match comprehension.pairs {
                            true => Ok((Val::count(index), item?)),
                            false => Ok((item?, Val::Null)),
                        });
                self.turns(comprehension, &mut turns)
            }
            Val::Map(map) => self.turns(comprehension, &mut map.iter()),
            _ => Err(EvalError::NoOverload),
        };
        self.locals.truncate(outer);
        outcome
    }

    fn turns(
        &mut self,
        Loop {
            kind,
            pairs,
            filter,
            body,
            ..
        }: &'a Loop,
        turns: &mut dyn Iterator<Item = Result<(Val<'a>, Val<'a>), EvalError>>,
    ) -> Outcome<'a> {
        let (outer, (once, each)) = (self.locals.len(), kind.overhead());
        self.context.charge(once)?;
        let mut verdict = Verdict {
            decisive: *kind == LoopKind::Exists,
            error: None,
        };
        let (mut items, mut entries) = (Vec::new(), Vec::new());
        for turn in turns {
            let (first, second) = turn?;
            self.context.charge(each)?;
            self.locals.truncate(outer);
            self.locals.push(first.clone());
            self.locals.extend(pairs.then_some(second));
            if let Some(filter) = filter
                && !self.truth(filter)?
            {
                continue;
            }
            match kind {
                LoopKind::All | LoopKind::Exists if verdict.is_settled_by(self.truth(body))? => {
                    return Ok(Val::Bool(verdict.decisive));
                }
                LoopKind::All | LoopKind::Exists => {}
                LoopKind::ExistsOne | LoopKind::Filter => {
                    items.extend(self.truth(body)?.then_some(first))
                }
                LoopKind::ToList => items.push(self.eval(body)?),
                LoopKind::ToMap | LoopKind::SortBy => entries.push((first, self.eval(body)?)),
                LoopKind::ToEntries => {
                    let Val::Map(more) = self.eval(body)? else {
                        return Err(EvalError::NoOverload);
                    };
                    self.context.charge(more.len() as u64 / 2)?;
                    entries.extend(more.iter().collect::<Result<Vec<_>, _>>()?);
                }
            }
        }
        match kind {
            LoopKind::All | LoopKind::Exists => verdict.unsettled(),
            LoopKind::ExistsOne => Ok(Val::Bool(items.len() == 1)),
            LoopKind::Filter | LoopKind::ToList => Ok(Val::List(List::built(items))),
            LoopKind::SortBy => library::lists::sort_by_keys(entries),
            LoopKind::ToMap | LoopKind::ToEntries => match (entries.len(), Map::built(entries)?) {
                (count, map) if map.len() == count => Ok(Val::Map(map)),
                _ => Err(failure("insert failed: a key already exists")),
            },
        }
    }
}

fn field_of<'a>(holder: &Val<'a>, field: &str) -> Option<Outcome<'a>> {
    match holder {
        Val::Map(map) => map.field(field),
        _ => None,
    }
}

fn held(optional: Val<'_>) -> Result<Option<Val<'_>>, EvalError> {
    match optional {
        Val::Optional(inner) => Ok(inner.map(std::rc::Rc::unwrap_or_clone)),
        _ => Err(EvalError::NoOverload),
    }
}

/// One selection or index. From the first optional step on, absence is a value and not an error.
fn step<'a>(
    holder: Val<'a>,
    optional: bool,
    look_up: impl FnOnce(&Val<'a>) -> Result<Option<Outcome<'a>>, EvalError>,
    missing: impl FnOnce(&Val<'a>) -> EvalError,
) -> Outcome<'a> {
    match &holder {
        Val::Optional(None) => Ok(holder),
        Val::Optional(Some(inner)) => Ok(Val::optional(look_up(inner)?.transpose()?)),
        _ if optional => Ok(Val::optional(look_up(&holder)?.transpose()?)),
        _ => look_up(&holder)?.unwrap_or_else(|| Err(missing(&holder))),
    }
}
