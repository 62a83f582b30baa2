//! Who is loading the server, and what changed?

use std::io::Read;

use crate::support::{MAPS, PATIENCE, Running, pintle_in, printed, refusal};

async fn send_as(
    server: &Running,
    header: (&str, &str),
    method: &str,
    path: &str,
    body: &'static str,
) -> u16 {
    let request = http::Request::builder()
        .method(method)
        .uri(path)
        .header(header.0, header.1)
        .header("user-agent", "probe/1");
    let reply = server
        .client
        .call(
            &server.endpoint,
            request.body(body.into()).unwrap(),
            PATIENCE,
        )
        .await;
    reply.unwrap().status.as_u16()
}

#[tokio::test]
async fn top_names_the_busiest_client_to_an_administrator_alone() {
    let home = tempfile::tempdir().unwrap();
    let server = Running::start(&mut pintle_in(home.path(), "up --secure-port 0"));
    for _ in 0..30 {
        assert_eq!(
            send_as(&server, ("impersonate-user", "noisy"), "GET", MAPS, "").await,
            403
        );
    }
    let shown = printed(&mut pintle_in(home.path(), "top --limit 1"));
    let row: Vec<_> = shown.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(
        [row[0], row[2], row[5], row[6], row[7], row[8]],
        ["30", "30", "noisy", "probe/1", "list", "configmaps"],
        "{shown}"
    );
    assert_eq!(
        send_as(
            &server,
            ("impersonate-user", "noisy"),
            "GET",
            "/debug/pintle/top",
            ""
        )
        .await,
        403
    );
    assert!(refusal(&mut pintle_in(home.path(), "top --by colour")).contains("--by: \"colour\""));
}

#[tokio::test]
async fn changes_says_who_deleted_what_and_never_its_content() {
    let home = tempfile::tempdir().unwrap();
    let server = Running::start(&mut pintle_in(home.path(), "up --secure-port 0"));
    server
        .send(
            "POST",
            MAPS,
            r#"{"metadata": {"generateName": "a-"}, "data": {"k": "hidden"}}"#,
        )
        .await;
    server
        .send(
            "POST",
            &format!("{MAPS}?dryRun=All"),
            r#"{"metadata": {"name": "dry"}}"#,
        )
        .await;
    server
        .send(
            "POST",
            MAPS,
            r#"{"metadata": {"name": "b", "labels": {"doomed": "yes"}}}"#,
        )
        .await;
    assert_eq!(
        send_as(
            &server,
            ("accept", "*/*"),
            "DELETE",
            &format!("{MAPS}?labelSelector=doomed"),
            ""
        )
        .await,
        200
    );
    let service = r#"{"metadata": {"name": "s"}, "spec": {"ports": [{"port": 80}]}}"#;
    server
        .send("POST", "/api/v1/namespaces/default/services", service)
        .await;
    server.stop();

    let deleted = printed(&mut pintle_in(
        home.path(),
        "changes --since 1h --action delete --resource configmaps",
    ));
    let rows: Vec<Vec<_>> = deleted
        .lines()
        .skip(1)
        .map(|row| row.split_whitespace().skip(1).collect())
        .collect();
    assert_eq!(
        rows,
        [[
            "delete",
            "configmaps",
            "default",
            "b",
            "pintle-admin",
            "127.0.0.1",
            "probe/1"
        ]]
    );
    let all = printed(&mut pintle_in(home.path(), "changes --json"));
    assert!(
        all.contains("\"a-")
            && all.contains("ipaddresses")
            && !all.contains("hidden")
            && !all.contains("dry"),
        "{all}"
    );
    assert_eq!(
        printed(&mut pintle_in(
            home.path(),
            "changes --json --until 2001-01-01T00:00:00Z"
        )),
        ""
    );
    assert!(
        refusal(&mut pintle_in(home.path(), "changes --since noon")).contains("--since: \"noon\"")
    );
}

#[tokio::test]
async fn the_log_has_failed_logins_and_its_level_can_be_changed() {
    let home = tempfile::tempdir().unwrap();
    let mut server = Running::start(&mut pintle_in(home.path(), "up --secure-port 0"));
    let mut log = server.child.stderr.take().unwrap();
    server.code_of("/version?before").await;
    assert_eq!(
        send_as(
            &server,
            ("impersonate-user", "other"),
            "PUT",
            "/debug/flags/v",
            "3"
        )
        .await,
        403
    );
    assert_eq!(
        send_as(&server, ("accept", "*/*"), "PUT", "/debug/flags/v", "loud").await,
        400
    );
    assert_eq!(
        send_as(&server, ("accept", "*/*"), "PUT", "/debug/flags/v", "3\n").await,
        200
    );
    server.code_of("/version?after").await;
    let options = pintle_net::ClientOptions {
        trust: pintle_net::Trust::Anyone,
        ..Default::default()
    };
    let request = http::Request::get(MAPS)
        .header("authorization", "Bearer wrong-token")
        .body("".into())
        .unwrap();
    let reply = pintle_net::Client::new(options)
        .call(&server.endpoint, request, PATIENCE)
        .await;
    assert_eq!(reply.unwrap().status, 401);
    server.stop();

    let mut text = String::new();
    log.read_to_string(&mut text).unwrap();
    let line = text
        .lines()
        .find(|line| line.contains("query=after"))
        .expect(&text);
    assert!(
        line.contains("peer=127.0.0.1:") && line.contains(" bytes="),
        "{line}"
    );
    assert!(
        text.contains("authentication failed") && !text.contains("wrong-token"),
        "{text}"
    );
    assert!(
        !text
            .lines()
            .any(|line| line.contains("DEBUG") && line.contains("query=before")),
        "{text}"
    );
}
