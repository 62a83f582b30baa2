//! `Object{...}` and `JSONPatch{...}`, with which an admission policy says what to change.

use super::{Checked, Checker, held_by_optional, mismatch, undefined_field};
use crate::syntax::{Element, Expr, ExprKind, Fault, Literal};
use crate::tree::{Item, Node, Op};
use crate::types::{JSON_PATCH, OBJECT, Type};

/// An object's fields are checked when it is applied, since a policy can match many kinds.
pub(super) fn field_type(record: &str, field: &str, offset: usize) -> Result<Type, Fault> {
    match (record, field) {
        (JSON_PATCH, "op" | "path" | "from") => Ok(Type::STRING),
        (JSON_PATCH, other) if other != "value" => Err(undefined_field(field, offset)),
        _ => Ok(Type::Dyn),
    }
}

impl<'a> Checker<'a> {
    pub(super) fn record(
        &mut self,
        name: &str,
        fields: &'a [(Expr, Element)],
        offset: usize,
    ) -> Checked {
        if !self.env.patches || (name != JSON_PATCH && name.split('.').next() != Some(OBJECT)) {
            return Err(Fault::at(
                offset,
                format!("undeclared reference to '{name}'"),
            ));
        }
        let mut entries = Vec::with_capacity(fields.len());
        for (
            key,
            Element {
                value: expr,
                optional,
            },
        ) in fields
        {
            let value = self.check(expr)?;
            let given = if *optional {
                held_by_optional(&value.ty, expr)?
            } else {
                value.ty.clone()
            };
            if let ExprKind::Literal(Literal::String(field)) = &key.kind {
                let wanted = field_type(name, field, key.offset)?;
                wanted
                    .join(&given)
                    .ok_or_else(|| mismatch(expr, &wanted, &given))?;
            }
            entries.push((
                self.check(key)?,
                Item {
                    value,
                    optional: *optional,
                },
            ));
        }
        Ok(Node {
            op: Op::Map(entries.into()),
            ty: Type::Record(name.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::value;

    use crate::{Env, Evaluation, Expect, RUNTIME_BUDGET};

    fn run(source: &str, expect: Expect) -> Result<pintle_value::Value, String> {
        let program = Env::default()
            .with_patches()
            .compile(source, expect)
            .map_err(|error| error.message)?;
        Evaluation::new(RUNTIME_BUDGET)
            .value(&program)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn records_become_json() {
        let object = "Object{spec: Object.spec{ports: [Object.spec.ports{port: 1, ?name: optional.none()}]}}";
        assert_eq!(
            run(object, Expect::Object),
            Ok(value!({"spec": {"ports": [{"port": 1}]}}))
        );
        let patches = "[JSONPatch{op: 'add', path: '/' + jsonpatch.escapeKey('a/~'), value: Object.a{b: b'a'}}]";
        assert_eq!(
            run(patches, Expect::Patches),
            Ok(value!([{"op": "add", "path": "/a~1~0", "value": {"b": "YQ=="}}]))
        );
    }

    #[test]
    fn records_are_held_to_their_names() {
        for (source, expect, problem) in [
            (
                "Object{spec: Object.status{}}",
                Expect::Object,
                "type mismatch",
            ),
            ("Object{spec: null}", Expect::Object, "Object.spec is null"),
            (
                "Object{spec: {'a': {'b': 1}}}",
                Expect::Object,
                "inside another",
            ),
            ("Object.spec{}", Expect::Object, "must evaluate to Object"),
            ("{'spec': 1}", Expect::Object, "must evaluate to Object"),
            (
                "[JSONPatch{op: 1}]",
                Expect::Patches,
                "expected type 'string'",
            ),
            ("[JSONPatch{other: 1}]", Expect::Patches, "undefined field"),
            ("Objects{}", Expect::Any, "undeclared reference"),
        ] {
            assert!(
                run(source, expect).unwrap_err().contains(problem),
                "{source}"
            );
        }
        for source in ["Object{}", "jsonpatch.escapeKey('a')"] {
            assert!(
                Env::default().compile(source, Expect::Any).is_err(),
                "{source}"
            );
        }
    }
}
