//! The worst case of a whole expression.

use crate::price::{LIST_LITERAL, MAP_LITERAL, NEW_LIST, Price, reading};
use crate::shape::{InputShape, Kind};
use crate::syntax::Literal;
use crate::tree::{Binding, Item, Loop, LoopKind, Node, Op};
use crate::types::Type;

const UNBOUNDED: u64 = u64::MAX;

/// The most that an expression can cost, given the shape of its first input.
pub(crate) fn estimate(node: &Node, root: &InputShape) -> u64 {
    Estimator {
        root,
        locals: Vec::new(),
    }
    .estimate(node)
    .cost
}

/// Where in the inputs a value comes from.
#[derive(Clone, Copy)]
enum Origin<'a> {
    Computed,
    At(&'a InputShape),
    /// Below an input, at a place that has no shape.
    Undeclared,
}

#[derive(Clone, Copy)]
struct Estimate<'a> {
    cost: u64,
    size: u64,
    /// The largest item of a literal list or map.
    item_size: Option<u64>,
    origin: Origin<'a>,
}

impl<'a> Estimate<'a> {
    fn computed(cost: u64, size: u64) -> Self {
        Self {
            cost,
            size,
            item_size: None,
            origin: Origin::Computed,
        }
    }

    fn at(cost: u64, shape: Option<&'a InputShape>) -> Self {
        match shape {
            Some(shape) => Self {
                origin: Origin::At(shape),
                ..Self::computed(cost, shape.max_size)
            },
            None => Self {
                origin: Origin::Undeclared,
                ..Self::computed(cost, UNBOUNDED)
            },
        }
    }
}

fn total(costs: impl IntoIterator<Item = u64>) -> u64 {
    costs.into_iter().fold(0, u64::saturating_add)
}

fn is_list_of_text(ty: &Type) -> bool {
    matches!(ty, Type::List(item) if item.is("string") || item.is("bytes"))
}

/// Whether both are the same one of the libraries' own types, such as `url` or `quantity`.
fn are_same_handle(a: &Type, b: &Type) -> bool {
    match a {
        Type::Plain("string" | "bytes" | "type") => false,
        Type::Plain(name) => b.is(name) && !b.has_fixed_size(),
        _ => false,
    }
}

struct Estimator<'a> {
    root: &'a InputShape,
    locals: Vec<Estimate<'a>>,
}

impl<'a> Estimator<'a> {
    fn estimate(&mut self, node: &'a Node) -> Estimate<'a> {
        let mut estimate = match &node.op {
            Op::Constant(Literal::String(text)) => {
                Estimate::computed(0, text.chars().count() as u64)
            }
            Op::Constant(Literal::Bytes(bytes)) => Estimate::computed(0, bytes.len() as u64),
            Op::Constant(_) => Estimate::computed(0, 1),
            Op::Pattern(_, length) => Estimate::computed(0, *length as u64),
            Op::TypeName(_) | Op::Authorizer { .. } | Op::Variable(_) => {
                Estimate::at(1, Some(self.root))
            }
            Op::Input(input) => Estimate::at(1, Some(&input.shape)),
            Op::Local(slot) => Estimate {
                cost: 1,
                ..self.locals[*slot]
            },
            Op::Select {
                operand,
                optional: true,
                ..
            } => Estimate::computed(total([self.cost(operand), 1]), UNBOUNDED),
            Op::Select { operand, field, .. } => {
                let holder = self.estimate(operand);
                let cost = total([
                    holder.cost,
                    matches!(operand.ty, Type::Map(..) | Type::Object(_)).into(),
                ]);
                self.below(cost, holder, |shape| {
                    shape
                        .field(&crate::shape::unescape(field))
                        .map(AsRef::as_ref)
                })
            }
            Op::Has { operand, .. } => Estimate::computed(self.cost(operand), 1),
            Op::Index {
                operand,
                index,
                optional,
            } => {
                let holder = self.estimate(operand);
                let cost = total([holder.cost, self.cost(index), 1]);
                match holder.item_size {
                    _ if *optional || matches!(operand.ty, Type::Optional(_)) => {
                        Estimate::computed(cost, UNBOUNDED)
                    }
                    Some(size) => Estimate::computed(cost, size),
                    None => self.element(cost, holder),
                }
            }
            Op::Call { candidates, args } => {
                let estimates: Vec<_> = args.iter().map(|arg| self.estimate(arg)).collect();
                let calls: Vec<_> = candidates
                    .iter()
                    .map(|function| self.call(function.price, args, &estimates))
                    .collect();
                let price = calls.iter().map(|call| call.cost).max().unwrap_or(0);
                let sized = calls
                    .iter()
                    .filter(|call| call.size != UNBOUNDED)
                    .max_by_key(|call| call.size);
                let cost = total(estimates.iter().map(|arg| arg.cost).chain([price]));
                Estimate {
                    cost,
                    ..sized.copied().unwrap_or(Estimate::computed(0, UNBOUNDED))
                }
            }
            Op::Logic { operands, .. } => {
                Estimate::computed(total(operands.iter().map(|operand| self.cost(operand))), 1)
            }
            Op::Conditional(parts) => {
                let [condition, a, b] = parts.each_ref().map(|part| self.estimate(part));
                Estimate::computed(
                    total([condition.cost, a.cost.max(b.cost)]),
                    a.size.max(b.size),
                )
            }
            Op::List(items) => self.literal(LIST_LITERAL, items.iter()),
            Op::Map(entries) => {
                let keys = total(entries.iter().map(|(key, _)| self.cost(key)));
                self.literal(
                    total([MAP_LITERAL, keys]),
                    entries.iter().map(|(_, item)| item),
                )
            }
            Op::Loop(comprehension) => self.comprehension(comprehension),
            Op::Fallback { parts, .. } => Estimate::computed(
                total([self.cost(&parts[0]), self.cost(&parts[1]), 1]),
                UNBOUNDED,
            ),
            Op::Bind { parts, binding } => self.bind(parts, *binding),
        };
        if estimate.size == UNBOUNDED && node.ty.has_fixed_size() {
            estimate.size = 1;
        }
        estimate
    }

    fn cost(&mut self, node: &'a Node) -> u64 {
        self.estimate(node).cost
    }

    /// Kubernetes takes any step down from a computed value to arrive at the first input. Rules
    /// such as `self.split(',').all(part, ...)` are affordable only because of that.
    fn below(
        &self,
        cost: u64,
        holder: Estimate<'a>,
        step: impl FnOnce(&'a InputShape) -> Option<&'a InputShape>,
    ) -> Estimate<'a> {
        match holder.origin {
            Origin::Computed => Estimate::at(cost, Some(self.root)),
            Origin::At(shape) => Estimate::at(cost, step(shape)),
            Origin::Undeclared => Estimate::at(cost, None),
        }
    }

    fn element(&self, cost: u64, holder: Estimate<'a>) -> Estimate<'a> {
        self.below(cost, holder, |shape| shape.element().map(AsRef::as_ref))
    }

    fn literal(&mut self, base: u64, items: impl Iterator<Item = &'a Item>) -> Estimate<'a> {
        let items: Vec<_> = items.map(|item| self.estimate(&item.value)).collect();
        let cost = total(items.iter().map(|item| item.cost).chain([base]));
        Estimate {
            item_size: items.iter().map(|item| item.size).max(),
            ..Estimate::computed(cost, items.len() as u64)
        }
    }

    fn call(&self, price: Price, args: &[Node], estimates: &[Estimate<'a>]) -> Estimate<'a> {
        let size = |index: usize| estimates.get(index).map_or(0, |arg| arg.size);
        let constant = |index: usize| match args.get(index) {
            Some(Node {
                op: Op::Constant(literal),
                ..
            }) => Some(literal),
            _ => None,
        };
        let item_size = || match estimates.first() {
            _ if args.first().is_some_and(|list| list.ty.is_dynamic()) => 0,
            Some(
                list @ Estimate {
                    origin: Origin::At(_),
                    ..
                },
            ) => self.element(0, *list).size,
            _ => UNBOUNDED,
        };
        let holds_text = args.first().is_some_and(|list| is_list_of_text(&list.ty));
        let compares_handles = matches!(args, [a, b] if are_same_handle(&a.ty, &b.ty));
        let (cost, result) = match price {
            Price::Identity => {
                return Estimate {
                    item_size: estimates.first().and_then(|arg| arg.item_size),
                    ..Estimate::computed(1, size(0))
                };
            }
            Price::Equality if compares_handles => (1, 1),
            Price::Copies => (price.of(size), size(0)),
            Price::Compares => (price.of(size), size(0).saturating_mul(size(0))),
            Price::Range | Price::Slice => {
                let number = |index| match constant(index) {
                    Some(Literal::Int(number)) => u64::try_from(*number).ok(),
                    _ => None,
                };
                let made = match price {
                    Price::Range => number(0).unwrap_or(UNBOUNDED),
                    _ => number(2)
                        .unwrap_or(size(0))
                        .saturating_sub(number(1).unwrap_or(0)),
                };
                (made.saturating_add(NEW_LIST), made)
            }
            Price::Contains(base)
                if !args
                    .get(1)
                    .is_some_and(|arg| arg.ty.is("string") || arg.ty.is_dynamic()) =>
            {
                (base, 1)
            }
            Price::Items if holds_text => (
                size(0).saturating_mul(total([1, reading(item_size())])),
                UNBOUNDED,
            ),
            Price::Join => {
                let length = total([
                    size(0).saturating_mul(item_size()),
                    size(0).saturating_sub(1).saturating_mul(size(1)),
                ]);
                (reading(length), length)
            }
            Price::Rewrites(growth) => (price.of(size), size(0).saturating_mul(growth)),
            Price::JoinsStrings | Price::JoinsLists => (price.of(size), total([size(0), size(1)])),
            Price::UnestimatedPattern => (1, 1),
            Price::Pattern => (price.of(size), size(0)),
            Price::Split => match constant(2) {
                Some(Literal::Int(limit @ 0..)) => (price.of(size), limit.unsigned_abs()),
                _ => (price.of(size), size(0)),
            },
            Price::Replace => {
                let length = match (constant(1).map_or(0, |_| size(1)), size(2)) {
                    (0, new) => total([total([size(0), 1]).saturating_mul(new), size(0)]),
                    (old, new) if new <= old => size(0),
                    (old, new) => size(0).div_ceil(old).saturating_mul(new),
                };
                (price.of(size), length)
            }
            _ => (price.of(size), UNBOUNDED),
        };
        Estimate::computed(cost, result)
    }

    fn comprehension(
        &mut self,
        Loop {
            kind,
            range,
            pairs,
            filter,
            body,
        }: &'a Loop,
    ) -> Estimate<'a> {
        let over = self.estimate(range);
        let key = match (over.origin, &range.ty) {
            (Origin::At(_), Type::List(_)) => Estimate::computed(0, 1),
            (
                Origin::At(InputShape {
                    kind: Kind::Map(_, key_size),
                    ..
                }),
                _,
            ) => Estimate::computed(0, *key_size),
            _ => self.below(0, over, |_| None),
        };
        let outer = self.locals.len();
        match (pairs, &range.ty) {
            (true, _) => self.locals.extend([key, self.element(0, over)]),
            (false, Type::List(_)) => self.locals.push(self.element(0, over)),
            (false, _) => self.locals.push(key),
        }
        let (once, each) = kind.overhead();
        let turn = total([
            each,
            filter.as_ref().map_or(0, |filter| self.cost(filter)),
            self.cost(body),
        ]);
        self.locals.truncate(outer);
        let size = if matches!(kind, LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne) {
            1
        } else {
            over.size
        };
        Estimate::computed(
            total([over.cost, once, over.size.saturating_mul(turn)]),
            size,
        )
    }

    fn bind(&mut self, [value, body]: &'a [Node; 2], binding: Binding) -> Estimate<'a> {
        let value = self.estimate(value);
        self.locals.push(if binding == Binding::Plain {
            value
        } else {
            Estimate::computed(0, UNBOUNDED)
        });
        let body = self.estimate(body);
        self.locals.pop();
        match binding {
            Binding::Plain => {
                Estimate::computed(total([LIST_LITERAL, value.cost, body.cost]), body.size)
            }
            _ => Estimate::computed(
                total([LIST_LITERAL, 3, value.cost, value.cost, body.cost]),
                UNBOUNDED,
            ),
        }
    }
}
