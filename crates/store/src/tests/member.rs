//! Real etcd processes on loopback.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub struct Member {
    pub url: String,
    command: Command,
    process: Child,
}

impl Member {
    pub fn start_cluster(directory: &Path, size: usize, flags: &[&str]) -> Vec<Member> {
        let named = std::env::var_os("PINTLE_TEST_ETCD");
        let listeners: Vec<_> = (0..2 * size)
            .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
            .collect();
        let urls: Vec<_> = listeners
            .into_iter()
            .map(|listener| format!("http://{}", listener.local_addr().unwrap()))
            .collect();
        let (clients, peers) = urls.split_at(size);
        let cluster = peers
            .iter()
            .enumerate()
            .map(|(n, peer)| format!("m{n}={peer}"))
            .collect::<Vec<_>>()
            .join(",");
        let start = |n: usize| {
            let mut command = Command::new(named.as_deref().unwrap_or("etcd".as_ref()));
            command
                .current_dir(directory)
                .args(flags)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .args([
                    format!("--name=m{n}"),
                    format!("--initial-cluster={cluster}"),
                    format!("--listen-client-urls={}", clients[n]),
                    format!("--advertise-client-urls={}", clients[n]),
                    format!("--listen-peer-urls={}", peers[n]),
                    format!("--initial-advertise-peer-urls={}", peers[n]),
                ]);
            if size == 1 {
                command.args(["--heartbeat-interval=10", "--election-timeout=100"]);
            }
            Member {
                url: clients[n].clone(),
                process: command.spawn().expect("etcd is installed"),
                command,
            }
        };
        (0..size).map(start).collect()
    }

    pub fn kill(&mut self) {
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap();
    }

    /// `STOP` or `CONT`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn restart(&mut self) {
        self.process = self.command.spawn().unwrap();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
    }
}
