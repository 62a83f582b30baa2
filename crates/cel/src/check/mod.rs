//! The type checker, which turns syntax into the tree that is estimated and evaluated.

mod calls;
mod macros;
mod records;

use crate::env::Env;
use crate::shape::unescape;
use crate::syntax::{Element, Expr, ExprKind, Fault, Literal};
use crate::tree::{Item, Node, Op, Typed};
use crate::types::Type;

/// Bounds the evaluator's recursion through variables that use variables.
const MAX_DEPTH: usize = 300;
/// A chain of macros can double a type's size at each step.
const MAX_TYPE_COMPLEXITY: usize = 200;

const TYPE_NAMES: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
];

type Checked = Result<Node, Fault>;

pub(crate) fn check(env: &Env, expr: &Expr) -> Result<Typed, Fault> {
    let mut checker = Checker {
        env,
        locals: Vec::new(),
        reads: Vec::new(),
        depth: 0,
        deepest: 0,
        mixed_literals: false,
    };
    let root = checker.check(expr)?;
    Ok(Typed {
        root,
        reads: checker.reads,
        depth: checker.deepest,
    })
}

struct Checker<'a> {
    env: &'a Env,
    locals: Vec<(&'a str, Type)>,
    reads: Vec<(&'static str, Option<Box<str>>)>,
    depth: usize,
    deepest: usize,
    /// Within the arguments of `format`, a list may hold several types.
    mixed_literals: bool,
}

impl<'a> Checker<'a> {
    fn check(&mut self, expr: &'a Expr) -> Checked {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        let offset = expr.offset;
        let node = match &expr.kind {
            ExprKind::Literal(literal) => Ok(constant(literal)),
            ExprKind::Name(name) => self.name(name, offset),
            ExprKind::Select {
                operand,
                field,
                optional,
            } => self.select(operand, field, *optional, offset),
            ExprKind::Index {
                operand,
                index,
                optional,
            } => self.index(operand, index, *optional, offset),
            ExprKind::Call { target, name, args } => {
                self.call(target.as_deref(), name, args, offset)
            }
            ExprKind::Logic { decisive, operands } => self.logic(*decisive, operands),
            ExprKind::Conditional(parts) => self.conditional(parts, offset),
            ExprKind::List(items) => self.list(items),
            ExprKind::Map(entries) => self.map(entries),
            ExprKind::Record(name, fields) => self.record(name, fields, offset),
        }?;
        self.depth -= 1;
        if node.ty.complexity() > MAX_TYPE_COMPLEXITY {
            return Err(Fault::at(
                offset,
                "the type of this expression is too complex",
            ));
        }
        Ok(node)
    }

    fn check_as(&mut self, expr: &'a Expr, wanted: &Type) -> Checked {
        let node = self.check(expr)?;
        match wanted.join(&node.ty) {
            Some(_) => Ok(node),
            None => Err(mismatch(expr, wanted, &node.ty)),
        }
    }

    fn local(&self, name: &str) -> Option<Node> {
        let slot = self.locals.iter().rposition(|(local, _)| *local == name)?;
        Some(Node {
            op: Op::Local(slot),
            ty: self.locals.get(slot)?.1.clone(),
        })
    }

    fn name(&mut self, name: &str, offset: usize) -> Checked {
        if let Some(local) = self.local(name) {
            return Ok(local);
        }
        if let Some(input) = self.env.input(name) {
            self.reads.push((input.name, None));
            let ty = Type::of(&input.shape);
            return Ok(Node {
                ty: if input.optional {
                    Type::optional(ty)
                } else {
                    ty
                },
                op: Op::Input(input.clone()),
            });
        }
        if name == "authorizer" && self.env.authorizer {
            return Ok(Node {
                op: Op::Authorizer {
                    request_resource: false,
                },
                ty: Type::Plain("authorizer"),
            });
        }
        match TYPE_NAMES.iter().find(|known| **known == name) {
            Some(known) => Ok(type_name(known)),
            None => Err(Fault::at(
                offset,
                format!("undeclared reference to '{name}'"),
            )),
        }
    }

    /// Resolves the names that have a dot in them.
    fn qualified_name(
        &mut self,
        operand: &Expr,
        field: &str,
        offset: usize,
    ) -> Result<Option<Node>, Fault> {
        if let ExprKind::Select {
            operand,
            field: package,
            ..
        } = &operand.kind
            && (operand.as_name(), package.as_str()) == (Some("google"), "protobuf")
        {
            return Ok(match field {
                "Duration" => Some(type_name("google.protobuf.Duration")),
                "Timestamp" => Some(type_name("google.protobuf.Timestamp")),
                _ => None,
            });
        }
        let Some(first) = operand.as_name().filter(|name| self.local(name).is_none()) else {
            return Ok(None);
        };
        Ok(match (first, field, &self.env.variables) {
            ("authorizer", "requestResource", _) if self.env.authorizer => Some(Node {
                op: Op::Authorizer {
                    request_resource: true,
                },
                ty: Type::Plain("resource_check"),
            }),
            ("variables", _, Some(variables)) => {
                let variable = variables
                    .get(field)
                    .ok_or_else(|| undefined_field(field, offset))?;
                let typed = variable.program.as_ref().ok().map(|program| &program.typed);
                self.deepest = self
                    .deepest
                    .max(self.depth + typed.map_or(0, |typed| typed.depth));
                if self.deepest > MAX_DEPTH {
                    return Err(Fault::at(
                        offset,
                        format!(
                            "with its variables, the expression is over {MAX_DEPTH} levels deep"
                        ),
                    ));
                }
                let ty = typed.map_or(Type::Dyn, |typed| published(&typed.root.ty));
                Some(Node {
                    op: Op::Variable(variable.clone()),
                    ty,
                })
            }
            ("net", "IP", _) => Some(type_name("net.IP")),
            ("net", "CIDR", _) => Some(type_name("net.CIDR")),
            _ => None,
        })
    }

    fn select(&mut self, operand: &'a Expr, field: &str, optional: bool, offset: usize) -> Checked {
        if let Some(node) = self.qualified_name(operand, field, offset)? {
            return Ok(if optional { calls::some(node) } else { node });
        }
        let operand = self.check(operand)?;
        if let (Op::Input(_), Some((_, selected))) = (&operand.op, self.reads.last_mut()) {
            *selected = Some(field.into());
        }
        let ty = chain(&operand.ty, optional, |holder| match holder {
            Type::Object(shape) => match shape.field(&unescape(field)) {
                Some(shape) => Ok(Type::of(shape)),
                None => Err(undefined_field(field, offset)),
            },
            Type::Map(_, value) => Ok(Type::clone(value)),
            Type::Record(name) => records::field_type(name, field, offset),
            Type::Dyn | Type::Unknown => Ok(Type::Dyn),
            other => Err(Fault::at(
                offset,
                format!("type '{other}' has no fields to select"),
            )),
        })?;
        Ok(Node {
            op: Op::Select {
                operand: operand.into(),
                field: field.into(),
                optional,
            },
            ty,
        })
    }

    fn index(
        &mut self,
        operand: &'a Expr,
        index: &'a Expr,
        optional: bool,
        offset: usize,
    ) -> Checked {
        let (operand, index) = (self.check(operand)?, self.check(index)?);
        let ty = chain(&operand.ty, optional, |holder| match holder {
            Type::List(item) if Type::INT.join(&index.ty).is_some() => Ok(Type::clone(item)),
            Type::Map(key, value) if key.join(&index.ty).is_some() => Ok(Type::clone(value)),
            Type::Dyn | Type::Unknown => Ok(Type::Dyn),
            other => Err(Fault::at(
                offset,
                format!(
                    "found no matching overload for indexing '{other}' by '{}'",
                    index.ty
                ),
            )),
        })?;
        Ok(Node {
            op: Op::Index {
                operand: operand.into(),
                index: index.into(),
                optional,
            },
            ty,
        })
    }

    fn logic(&mut self, decisive: bool, operands: &'a [Expr]) -> Checked {
        let mut nodes = Vec::with_capacity(operands.len());
        for operand in operands {
            nodes.push(self.check_as(operand, &Type::BOOL)?);
        }
        Ok(Node {
            op: Op::Logic {
                decisive,
                operands: nodes.into(),
            },
            ty: Type::BOOL,
        })
    }

    fn conditional(
        &mut self,
        [condition, when_true, when_false]: &'a [Expr; 3],
        offset: usize,
    ) -> Checked {
        let parts = [
            self.check_as(condition, &Type::BOOL)?,
            self.check(when_true)?,
            self.check(when_false)?,
        ];
        let [_, Node { ty: first, .. }, Node { ty: second, .. }] = &parts;
        match first.join(second) {
            Some(ty) => Ok(Node {
                op: Op::Conditional(parts.into()),
                ty,
            }),
            None => Err(Fault::at(
                offset,
                format!("the branches have different types, '{first}' and '{second}'"),
            )),
        }
    }

    fn list(&mut self, elements: &'a [Element]) -> Checked {
        let (mut items, mut item_type) = (Vec::with_capacity(elements.len()), Type::Unknown);
        for element in elements {
            items.push(self.item(element, &mut item_type)?);
        }
        Ok(Node {
            op: Op::List(items.into()),
            ty: Type::list(item_type),
        })
    }

    fn map(&mut self, elements: &'a [(Expr, Element)]) -> Checked {
        let (mut entries, mut key_type, mut value_type) =
            (Vec::new(), Type::Unknown, Type::Unknown);
        for (key_expr, element) in elements {
            let key = self.check(key_expr)?;
            self.widen(&mut key_type, &key.ty, key_expr)?;
            entries.push((key, self.item(element, &mut value_type)?));
        }
        Ok(Node {
            op: Op::Map(entries.into()),
            ty: Type::map(key_type, value_type),
        })
    }

    fn item(&mut self, element: &'a Element, so_far: &mut Type) -> Result<Item, Fault> {
        let value = self.check(&element.value)?;
        let ty = if element.optional {
            held_by_optional(&value.ty, &element.value)?
        } else {
            value.ty.clone()
        };
        self.widen(so_far, &ty, &element.value)?;
        Ok(Item {
            value,
            optional: element.optional,
        })
    }

    fn widen(&self, so_far: &mut Type, next: &Type, expr: &Expr) -> Result<(), Fault> {
        *so_far = match so_far.same(next) {
            Some(same) => same,
            None if self.mixed_literals => Type::Dyn,
            None => return Err(mismatch(expr, so_far, next)),
        };
        Ok(())
    }
}

/// The type of a selection or index, which is optional from the first optional step onwards.
fn chain(
    operand: &Type,
    optional: bool,
    step: impl FnOnce(&Type) -> Result<Type, Fault>,
) -> Result<Type, Fault> {
    match operand {
        Type::Optional(inner) => step(inner).map(Type::optional),
        _ if optional => step(operand).map(Type::optional),
        _ => step(operand),
    }
}

fn held_by_optional(ty: &Type, expr: &Expr) -> Result<Type, Fault> {
    match ty {
        Type::Optional(inner) => Ok(Type::clone(inner)),
        Type::Dyn | Type::Unknown => Ok(Type::Dyn),
        other => Err(mismatch(expr, &Type::optional(Type::Dyn), other)),
    }
}

/// The type under which other expressions see a variable: only the language's own types are kept.
fn published(ty: &Type) -> Type {
    match ty {
        Type::Null
        | Type::Plain(
            "bool" | "bytes" | "double" | "duration" | "int" | "string" | "timestamp" | "uint",
        ) => ty.clone(),
        Type::List(item) => Type::list(published(item)),
        Type::Map(key, value) => Type::map(published(key), published(value)),
        _ => Type::Dyn,
    }
}

fn constant(literal: &Literal) -> Node {
    let ty = match literal {
        Literal::Null => Type::Null,
        Literal::Bool(_) => Type::BOOL,
        Literal::Int(_) => Type::INT,
        Literal::Uint(_) => Type::Plain("uint"),
        Literal::Double(_) => Type::Plain("double"),
        Literal::String(_) => Type::STRING,
        Literal::Bytes(_) => Type::Plain("bytes"),
    };
    Node {
        op: Op::Constant(literal.clone()),
        ty,
    }
}

fn type_name(name: &'static str) -> Node {
    Node {
        op: Op::TypeName(name),
        ty: Type::Plain("type"),
    }
}

fn mismatch(expr: &Expr, wanted: &Type, found: &Type) -> Fault {
    Fault::at(
        expr.offset,
        format!("expected type '{wanted}' but found '{found}'"),
    )
}

fn undefined_field(field: &str, offset: usize) -> Fault {
    Fault::at(offset, format!("undefined field '{field}'"))
}
