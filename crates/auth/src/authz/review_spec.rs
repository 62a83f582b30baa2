//! A question as the spec of a SubjectAccessReview, and back.

use pintle_request::{Access, User};
use pintle_value::selector::{FieldSelector, LabelSelector, Operator};
use pintle_value::{Value, value};

/// Without `selectors`, as before 1.31, they are left out.
pub(crate) fn to_spec(user: &User, access: Access<'_>, selectors: bool) -> Value {
    let mut spec = user.to_value();
    let name = spec.remove("username");
    spec.set_or_remove("user", name);
    let (field, mut attributes) = if access.is_resource() {
        let Access {
            verb,
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
            ..
        } = access;
        let mut attributes = value!({
            "verb": verb,
            "group": group,
            "version": version,
            "resource": resource,
            "subresource": subresource,
            "namespace": namespace, "name": name,
        });
        if selectors {
            attributes.set(
                "fieldSelector",
                requirements(field_requirements(access.field_selector)),
            );
            attributes.set(
                "labelSelector",
                requirements(label_requirements(access.label_selector)),
            );
        }
        ("resourceAttributes", attributes)
    } else {
        (
            "nonResourceAttributes",
            value!({"verb": access.verb, "path": access.path}),
        )
    };
    attributes
        .fields_mut()
        .retain(|_, attribute| !attribute.is_zero());
    spec.set(field, attributes);
    spec
}

fn requirements(list: Vec<Value>) -> Value {
    if list.is_empty() {
        Value::Null
    } else {
        value!({"requirements": list})
    }
}

fn requirement(key: &str, operator: &str, values: Value) -> Value {
    let mut requirement = value!({"key": key, "operator": operator});
    requirement.set_or_remove("values", values);
    requirement
}

// Leaving out a requirement that cannot be expressed only makes the question broader.
fn field_requirements(selector: &str) -> Vec<Value> {
    let selector = FieldSelector::parse(selector).unwrap_or_default();
    let all = selector.requirements().iter();
    all.map(|each| {
        requirement(
            &each.field,
            if each.equal { "In" } else { "NotIn" },
            value!([&each.value]),
        )
    })
    .collect()
}

fn label_requirements(selector: &str) -> Vec<Value> {
    let selector = LabelSelector::parse(selector).unwrap_or_default();
    let expressed = selector.requirements().iter().filter_map(|each| {
        let operator = match each.operator {
            Operator::Equals | Operator::In => "In",
            Operator::NotEquals | Operator::NotIn => "NotIn",
            Operator::Exists => "Exists",
            Operator::DoesNotExist => "DoesNotExist",
            _ => return None,
        };
        Some(requirement(
            &each.key,
            operator,
            Value::from_iter(&each.values),
        ))
    });
    expressed.collect()
}

/// The user that a spec asks about.
pub(crate) fn user_of(spec: &Value) -> User {
    User {
        name: spec["user"].text().into(),
        ..User::from_value(spec)
    }
}

/// The selectors of a spec, in query syntax.
pub(crate) struct Selectors {
    labels: String,
    fields: String,
    /// Whether a requirement could not be put into that syntax.
    is_partial: bool,
}

impl Selectors {
    pub fn of(spec: &Value) -> Self {
        let labels = &spec["resourceAttributes"]["labelSelector"];
        let fields = &spec["resourceAttributes"]["fieldSelector"];
        let label = |each: &Value| {
            LabelSelector::from_value(&value!({"matchExpressions": [each.clone()]}))
                .ok()
                .map(|one| one.to_string())
        };
        let field = |each: &Value| {
            let ("In" | "NotIn", [only]) = (each["operator"].text(), each["values"].items()) else {
                return None;
            };
            let mut one = FieldSelector::default();
            one.require(
                each["key"]
                    .as_str()
                    .filter(|key| !key.contains([',', '=', '!', '\\']))?,
                only.text(),
            );
            one.requirements_mut()[0].equal = each["operator"] == "In";
            Some(one.to_string())
        };
        let mut is_partial = false;
        let mut spell = |selector: &Value, spell_one: &dyn Fn(&Value) -> Option<String>| {
            let requirements = selector["requirements"].items();
            let spelt: Vec<_> = requirements.iter().filter_map(spell_one).collect();
            is_partial |= spelt.len() < requirements.len();
            selector["rawSelector"]
                .as_str()
                .map_or_else(|| spelt.join(","), String::from)
        };
        let (labels, fields) = (spell(labels, &label), spell(fields, &field));
        Self {
            labels,
            fields,
            is_partial,
        }
    }

    /// Why a selector was disregarded, if one was.
    pub fn problem(&self) -> Option<String> {
        if self.is_partial {
            return Some(
                "a selector's requirement was ignored: its operator or values are not supported"
                    .into(),
            );
        }
        let error = LabelSelector::parse(&self.labels)
            .err()
            .or(FieldSelector::parse(&self.fields).err())?;
        Some(format!("a selector was ignored: {error}"))
    }

    /// What a spec asks about.
    pub fn access<'a>(&'a self, spec: &'a Value) -> Access<'a> {
        let (attributes, other) = (&spec["resourceAttributes"], &spec["nonResourceAttributes"]);
        if attributes.is_null() {
            // An access with no path would count as one to a resource.
            let path = other["path"]
                .as_str()
                .filter(|path| !path.is_empty())
                .unwrap_or(" ");
            return Access {
                verb: other["verb"].text(),
                path,
                ..Access::default()
            };
        }
        let text = |field: &str| attributes[field].text();
        Access {
            verb: text("verb"),
            group: text("group"),
            version: attributes["version"]
                .as_str()
                .filter(|version| !version.is_empty())
                .unwrap_or("*"),
            resource: text("resource"),
            subresource: text("subresource"),
            namespace: text("namespace"),
            name: text("name"),
            path: "",
            label_selector: &self.labels,
            field_selector: &self.fields,
        }
    }
}
