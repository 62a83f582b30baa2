//! The referee: requests from `tests/referee/cases`, and what kube-apiserver answered to them in
//! `tests/referee/answers`. CONTRIBUTING.md says how to write and record a case.

mod answers;
mod cases;

use std::time::Duration;

use pintle_net::{Client, Endpoint, Reply};
use pintle_value::{Value, json};

use self::answers::{Answers, essence};
use self::cases::Step;
use crate::etcd::Cluster;
use crate::support::{PATIENCE, Running, pintle};

/// What both servers get. No controller is there to make a namespace's default account.
const FLAGS: &str = "--authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
    --disable-admission-plugins=ServiceAccount --allow-privileged=true \
    --service-cluster-ip-range=10.96.0.0/12";

struct Contestant<'a> {
    client: &'a Client,
    endpoint: &'a Endpoint,
    token: Option<&'a str>,
}

impl Contestant<'_> {
    async fn send(&self, step: &Step) -> Reply {
        let mut request = http::Request::builder()
            .method(&*step.method)
            .uri(&step.path);
        for (name, text) in step.headers() {
            request = request.header(name, text);
        }
        if let Some(token) = self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.body(step.body.clone().into()).unwrap();
        self.client
            .call(self.endpoint, request, PATIENCE)
            .await
            .unwrap()
    }

    /// kube-apiserver's caches catch up in their own time, which can only be polled for.
    async fn answer(&self, step: &Step) -> Value {
        let polling = async {
            let mut ticks = tokio::time::interval(Duration::from_millis(50));
            loop {
                ticks.tick().await;
                let reply = self.send(step).await;
                if step
                    .option("until")
                    .is_none_or(|code| code == reply.status.as_str())
                {
                    return essence(step, &reply);
                }
            }
        };
        let answer = tokio::time::timeout(PATIENCE, polling).await;
        answer.unwrap_or_else(|_| panic!("{step} never got the awaited code"))
    }

    /// Such as `1.34`.
    async fn release(&self) -> String {
        let reply = self.send(&Step::parse("", "", "GET /version")).await;
        format!("1.{}", json::parse(&reply.body).unwrap()["minor"].text())
    }

    /// The steps whose answers are not those on record. With `records`, they are from now on.
    async fn play(&self, records: bool) -> Vec<String> {
        let (release, mut complaints) = (self.release().await, Vec::new());
        for (topic, steps) in cases::all() {
            let mut answers = Answers::read(&topic);
            for step in steps.iter().filter(|step| step.is_for(&release)) {
                let given = self.answer(step).await;
                match answers.get(&step.id, &release) {
                    _ if records => answers.set(&step.id, &release, given),
                    Some(expected) if *expected != given => complaints.push(format!(
                        "{release}: {step}\n  recorded: {expected}\n  answered: {given}"
                    )),
                    None if !answers.knows(&step.id) => {
                        complaints.push(format!("{step} has never been recorded"))
                    }
                    _ => {}
                }
            }
            if records {
                answers.write(&steps);
            }
        }
        complaints
    }
}

#[tokio::test]
async fn pintle_gives_the_recorded_answers() {
    let releases = Answers::read(&cases::all()[0].0).releases();
    assert!(!releases.is_empty());
    let mut complaints = Vec::new();
    for release in releases {
        let home = tempfile::tempdir().unwrap();
        let server = Running::start(
            pintle()
                .args([
                    "up",
                    "--in-memory",
                    "--secure-port=0",
                    "--housekeeping=false",
                ])
                .args(["--emulated-version", &release])
                .args(FLAGS.split_whitespace())
                .env("XDG_DATA_HOME", home.path()),
        );
        let contestant = Contestant {
            client: &server.client,
            endpoint: &server.endpoint,
            token: None,
        };
        complaints.extend(contestant.play(false).await);
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

/// With `PINTLE_RECORD` set, this records the answers of the release that the program is.
#[tokio::test]
#[ignore = "needs etcd and kube-apiserver"]
async fn kube_apiserver_gives_the_recorded_answers() {
    let program = std::env::var_os("PINTLE_TEST_KUBE_APISERVER").unwrap_or("kube-apiserver".into());
    let cluster = Cluster::start(1);
    let server = cluster.serve(program, FLAGS).await;
    let contestant = Contestant {
        client: &server.client,
        endpoint: &server.endpoint,
        token: Some("t"),
    };
    contestant
        .answer(&Step::parse("", "", "GET:until=200 /readyz"))
        .await;
    let complaints = contestant
        .play(std::env::var_os("PINTLE_RECORD").is_some())
        .await;
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}
