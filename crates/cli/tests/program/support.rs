//! Running the program.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use pintle_net::{Callee, Client, Endpoint, Kubeconfig};
use pintle_value::{Value, json};

/// Only a hang waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";

pub fn pintle() -> Command {
    Command::new(env!("CARGO_BIN_EXE_pintle"))
}

/// The one line that a failed start prints.
pub fn refusal(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let text = String::from_utf8(stderr).unwrap();
    assert!(!status.success() && text.lines().count() == 1, "{text}");
    text
}

/// What a command that succeeds prints.
pub fn printed(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The program in `folder`, which is also its home, with these words.
pub fn pintle_in(folder: &Path, words: &str) -> Command {
    let mut command = pintle();
    command
        .args(words.split(' '))
        .current_dir(folder)
        .env("XDG_DATA_HOME", folder);
    command
}

/// Only a hang makes it fail.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap();
}

pub fn up_command(folder: &Path) -> Command {
    let mut command = pintle();
    command
        .args(["up", "--secure-port", "0", "--data-dir"])
        .arg(folder);
    command
}

/// `pintle up`, killed when it is dropped.
pub struct Running {
    pub child: Child,
    pub client: Client,
    pub endpoint: Endpoint,
}

impl Running {
    pub fn up(folder: &Path) -> Running {
        Running::start(&mut up_command(folder))
    }

    pub fn start(command: &mut Command) -> Running {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap())
            .lines()
            .map(Result::unwrap);
        let path = lines
            .find_map(|line| line.strip_prefix("export KUBECONFIG=").map(String::from))
            .unwrap();
        let Callee {
            client, endpoint, ..
        } = Kubeconfig::read(Path::new(&path))
            .unwrap()
            .current()
            .unwrap();
        Running {
            child,
            client,
            endpoint,
        }
    }

    pub fn stop(mut self) {
        self.terminate();
        assert!(self.child.wait().unwrap().success());
    }

    pub fn terminate(&self) {
        self.signal("TERM");
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        let status = Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert!(status.success());
    }

    pub async fn code_of(&self, path: &str) -> u16 {
        let request = http::Request::get(path).body("".into()).unwrap();
        let reply = self.client.call(&self.endpoint, request, PATIENCE).await;
        reply.unwrap().status.as_u16()
    }

    pub async fn send(&self, method: &str, path: &str, body: &str) -> Value {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .body(body.to_owned().into())
            .unwrap();
        json::parse(
            &self
                .client
                .call(&self.endpoint, request, PATIENCE)
                .await
                .unwrap()
                .body,
        )
        .unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
