//! The constrained ways to act as someone else.

use pintle_request::{Access, Authorizer, BoxFuture, Decision, User};

use super::headers;
use crate::impersonation::Impersonation;

/// Allows what its lines name, each as `VERB RESOURCE NAME`.
struct Lines(&'static [&'static str]);

impl Authorizer for Lines {
    fn authorize<'a>(&'a self, _: &'a User, access: Access<'a>) -> BoxFuture<'a, Decision> {
        let line = format!("{} {} {}", access.verb, access.resource, access.name);
        let allowed = self.0.contains(&line.as_str());
        Box::pin(async move {
            Decision {
                allowed,
                ..Decision::default()
            }
        })
    }
}

/// What comes of getting the pod `p` as `name` in `groups`, for an agent on the node `here`.
async fn act(
    is_constrained: bool,
    lines: &'static [&'static str],
    name: &str,
    groups: &[&str],
) -> String {
    let mut agent = User::new("system:serviceaccount:a:agent", &[]);
    agent.extra.insert(
        "authentication.kubernetes.io/node-name".into(),
        vec!["here".into()],
    );
    let mut pairs = vec![("impersonate-user", name)];
    pairs.extend(groups.iter().map(|group| ("impersonate-group", *group)));
    let access = Access {
        verb: "get",
        resource: "pods",
        name: "p",
        ..Access::default()
    };
    let (impersonation, mut headers) = (Impersonation::new(is_constrained), headers(&pairs));
    match impersonation
        .judge(&Lines(lines), &agent, access, &mut headers)
        .await
    {
        Ok(acted) => acted
            .map(|acted| format!("{:?} {}", acted.constraint, acted.user.groups[0]))
            .unwrap(),
        Err(status) => status.code.to_string(),
    }
}

#[tokio::test]
async fn a_constrained_way_needs_the_identity_and_the_action() {
    const ANN: &[&str] = &[
        "impersonate-on:user-info:get pods p",
        "impersonate:user-info users ann",
        "impersonate:user-info users system:node:here",
        "impersonate:user-info groups red",
        "impersonate:user-info groups *",
        "impersonate:user-info groups system:masters",
    ];
    const OWN_NODE: &[&str] = &[
        "impersonate-on:associated-node:get pods p",
        "impersonate:associated-node nodes *",
    ];
    const ACCOUNT: &[&str] = &[
        "impersonate-on:serviceaccount:get pods p",
        "impersonate:serviceaccount serviceaccounts b",
    ];
    let cases: [(_, _, &[&str], _); 13] = [
        (ANN, "ann", &["red"], r#"Some("impersonate:user-info") red"#),
        (
            ANN,
            "ann",
            &["a", "b", "c", "d"],
            r#"Some("impersonate:user-info") a"#,
        ),
        (ANN, "ann", &["a"], "403"),
        (ANN, "ann", &["system:masters"], "403"),
        (ANN, "bob", &[], "403"),
        (ANN, "system:node:here", &[], "403"),
        (&ANN[1..], "ann", &[], "403"),
        (
            OWN_NODE,
            "system:node:here",
            &[],
            r#"Some("impersonate:associated-node") system:nodes"#,
        ),
        (OWN_NODE, "system:node:there", &[], "403"),
        (OWN_NODE, "system:node:here", &["red"], "403"),
        (
            ACCOUNT,
            "system:serviceaccount:a:b",
            &[],
            r#"Some("impersonate:serviceaccount") system:serviceaccounts"#,
        ),
        (ACCOUNT, "system:serviceaccount:a:b", &["red"], "403"),
        (
            &["impersonate users ann"],
            "ann",
            &[],
            "None system:authenticated",
        ),
    ];
    for (lines, name, groups, expected) in cases {
        assert_eq!(
            act(true, lines, name, groups).await,
            expected,
            "{name} {groups:?}"
        );
    }
    assert_eq!(act(false, ANN, "ann", &[]).await, "403");
}
