use crate::support::*;

#[tokio::test]
async fn a_bad_body_gets_a_status_that_names_the_cause() {
    let (server, maps) = config_maps().await;
    let with = |rest: &str| format!(r#"{{"metadata": {{"name": "a"}}, {rest}}}"#);
    for (content_type, body, code, cause) in [
        (
            "application/json",
            with(r#""data": {"k": 1}"#),
            400,
            "data.k",
        ),
        (
            "application/json",
            with(r#""data": "#),
            400,
            "line 1, column",
        ),
        (
            "application/json",
            with(&format!(r#""x": {}"#, "[".repeat(9999))),
            400,
            "max depth",
        ),
        (
            "application/json",
            with(r#""data": {"a b": ""}"#),
            422,
            "data[a b]",
        ),
        (
            "application/json",
            with(r#""colour": 1"#),
            400,
            r#"strict decoding error: unknown field "colour""#,
        ),
        (
            "application/json",
            " ".repeat((3 << 20) + 1),
            413,
            "limit is 3145728",
        ),
        (
            "application/yaml",
            "metadata:\n\tname: a".into(),
            400,
            "line 2",
        ),
        (
            "application/vnd.kubernetes.protobuf",
            "k8s\0\x12\x7f".into(),
            400,
            "malformed protobuf",
        ),
        ("text/plain", with(r#""data": {}"#), 415, "application/json"),
    ] {
        let reply = send(
            &server.client(),
            &format!("POST {MAPS}?fieldValidation=Strict"),
            &[("content-type", content_type)],
            body,
        )
        .await;
        let message = reply.json()["message"].as_str().unwrap().to_owned();
        assert!(
            reply.code == code && message.contains(cause),
            "{cause}: {} {message}",
            reply.code
        );
    }
    assert_eq!(code_of(maps.get("a").await), 404);
}

#[tokio::test]
async fn a_bad_request_line_is_refused() {
    let (server, _) = config_maps().await;
    for (line, code) in [
        (format!("GET {MAPS}?labelSelector=a+in"), 400),
        (format!("GET {MAPS}?fieldSelector=data.k%3D1"), 400),
        (format!("GET {MAPS}?continue=nonsense"), 400),
        (format!("GET {MAPS}?timeout=soon"), 400),
        (format!("GET {MAPS}?resourceVersionMatch=Exact"), 422),
        (format!("GET {MAPS}/a/status"), 404),
        (format!("PUT {MAPS}"), 405),
        ("DELETE /api/v1/configmaps".into(), 405),
        ("GET /api/v1/namespaces/default/nodes".into(), 404),
    ] {
        assert_eq!(
            send(&server.client(), &line, &[], "").await.json()["code"],
            code,
            "{line}"
        );
    }
}

#[tokio::test]
async fn an_unknown_field_is_a_warning_by_default() {
    let (server, _) = config_maps().await;
    let reply = send(
        &server.client(),
        &format!("POST {MAPS}"),
        &[],
        r#"{"metadata": {"name": "a", "a\nb": 1}}"#,
    )
    .await;
    assert_eq!(reply.code, 201);
    assert_eq!(
        reply.headers["warning"],
        r#"299 - "unknown field \"metadata.a\\nb\"""#
    );
}
