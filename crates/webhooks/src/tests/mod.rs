//! Calls, answers and policies.

mod credentials;
mod unreadable;

use pintle_value::{Value, value};

use crate::policy::compiled::{Inputs, Policy};
use crate::review::Subject;
use crate::{caller, conversion};

#[test]
fn credentials_are_looked_up_from_the_most_exact_name() {
    assert_eq!(
        caller::user_names("a.b.svc", 443),
        [
            "a.b.svc:443",
            "*.b.svc:443",
            "*.svc:443",
            "a.b.svc",
            "*.b.svc",
            "*.svc",
            "*"
        ]
    );
    assert_eq!(
        caller::user_names("a.b", 8443),
        ["a.b:8443", "*.b:8443", "*"]
    );
}

#[test]
fn only_v1_answers_must_repeat_the_uid() {
    for (version, is_accepted) in [
        ("admission.k8s.io/v1", false),
        ("admission.k8s.io/v1beta1", true),
    ] {
        let review =
            value!({"apiVersion": version, "kind": "AdmissionReview", "request": {"uid": "1"}});
        let answer =
            value!({"apiVersion": version, "kind": "AdmissionReview", "response": {"uid": "2"}});
        let accepts = |answer: &Value| {
            caller::response_to(&review, answer, &pintle_net::JsonShape::Any).is_ok()
        };
        assert_eq!(accepts(&answer), is_accepted);
        assert_eq!(accepts(&value!({"response": {"uid": "1"}})), is_accepted);
        assert!(!accepts(
            &value!({"kind": "Status", "response": {"uid": "1"}})
        ));
        assert!(!accepts(&review));
    }
}

#[test]
fn a_conversion_may_change_only_labels_and_annotations() {
    let object = |version: &str, metadata: Value| value!({"apiVersion": version, "kind": "A", "metadata": metadata});
    let accept = |metadata| {
        conversion::accept(
            &object("g/v1", value!({"name": "a"})),
            &object("g/v2", metadata),
            "g/v2",
        )
    };
    assert_eq!(
        accept(value!({"name": "a", "labels": {"x": "y"}, "finalizers": ["f"]})),
        Ok(object("g/v2", value!({"name": "a", "labels": {"x": "y"}})))
    );
    assert!(accept(value!({"name": "b"})).unwrap_err().contains("name"));
    assert!(
        accept(value!({"name": "a", "labels": {"x": "not valid"}}))
            .unwrap_err()
            .contains("invalid metadata")
    );
}

#[test]
fn policies_explain_their_failures() {
    let catalog = pintle_kinds::Catalog::new(&Default::default()).unwrap();
    let subject = Subject {
        as_requested: Value::Null,
        row: catalog.resources()[0].clone(),
        request: Value::object(),
        object: value!({"n": 3}),
        old: Value::Null,
    };
    let inputs = Inputs {
        subject: &subject,
        params: &value!({"most": 2}),
        namespace: &Value::Null,
    };
    for (spec, expected) in [
        (
            value!({"validations": [{"expression": "object.n <= params.most"}]}),
            &["failed expression: object.n <= params.most"][..],
        ),
        (
            value!({"variables": [{"name": "n", "expression": "string(object.n)"}], "validations": [{"expression": "false", "messageExpression": "'is ' + variables.n"}]}),
            &["is 3"],
        ),
        (
            value!({"validations": [{"expression": "false", "message": "fixed", "messageExpression": "' '"}]}),
            &["fixed"],
        ),
        (
            value!({"validations": [{"expression": "object.m == 1"}]}),
            &["expression 'object.m == 1' resulted in error: no such key: m"],
        ),
        (
            value!({"failurePolicy": "Ignore", "validations": [{"expression": "object.m == 1"}]}),
            &[],
        ),
        (
            value!({"matchConditions": [{"expression": "object.m == 1"}, {"expression": "false"}], "validations": [{"expression": "false"}]}),
            &[],
        ),
    ] {
        let verdict = Policy::compile(value!({"spec": spec}))
            .evaluate(&inputs, &[])
            .unwrap();
        assert_eq!(
            verdict
                .failures
                .iter()
                .map(|failure| &failure.message)
                .collect::<Vec<_>>(),
            expected
        );
    }
}
