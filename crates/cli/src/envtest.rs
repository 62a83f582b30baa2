//! controller-runtime's envtest, unchanged.
//!
//! envtest always starts `etcd`, and then `kube-apiserver` with `--etcd-servers`. Under the name
//! `etcd` this program only answers the health probe, with a mark by which the server knows it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pintle_net::Endpoint;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::files::shell_word;
use crate::{Outcome, print};

/// The stand-in's whole answer to `/health`. No real etcd has the second field.
const HEALTH: &str = r#"{"health":"true","pintle":"stand-in"}"#;
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_PROBE_BYTES: u64 = 8192;

/// `pintle envtest DIR`.
pub(crate) fn fill_assets(words: &[String]) -> Outcome {
    let [folder] = words else {
        return Err("envtest takes the folder to fill, and nothing else".into());
    };
    let folder = std::path::absolute(folder)?;
    let program = std::env::current_exe()?;
    std::fs::create_dir_all(&folder)
        .map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
    let places = ["kube-apiserver", "etcd"].map(|name| folder.join(name));
    // Only links are replaced: a real kube-apiserver or etcd in the folder is somebody's download.
    if let Some(taken) = places
        .iter()
        .find(|place| place.exists() && !place.is_symlink())
    {
        return Err(format!(
            "{} exists and is not a link; choose another folder",
            taken.display()
        )
        .into());
    }
    places.iter().try_for_each(|place| link(&program, place))?;
    match find_kubectl(&folder) {
        _ if folder.join("kubectl").exists() => {}
        Some(kubectl) => link(&kubectl, &folder.join("kubectl"))?,
        None => eprintln!(
            "pintle: there is no kubectl on the PATH; envtest needs one only for its KubeCtl helper"
        ),
    }
    print(&format!(
        "export KUBEBUILDER_ASSETS={}\n",
        shell_word(&folder)
    ))
}

fn find_kubectl(besides: &Path) -> Option<PathBuf> {
    let folders = std::env::split_paths(&std::env::var_os("PATH")?)
        .filter(|folder| folder != besides)
        .collect::<Vec<_>>();
    folders.into_iter().find_map(|folder| {
        std::path::absolute(folder.join("kubectl"))
            .ok()
            .filter(|path| path.is_file())
    })
}

fn link(target: &Path, place: &Path) -> Outcome {
    if place.is_symlink() {
        std::fs::remove_file(place)?;
    }
    #[cfg(unix)]
    let linked = std::os::unix::fs::symlink(target, place);
    #[cfg(windows)]
    let linked = std::os::windows::fs::symlink_file(target, place);
    linked.map_err(|error| format!("cannot link {}: {error}", place.display()).into())
}

/// What the program does under the name `etcd`. A signal ends it.
pub(crate) fn stand_in_for_etcd(words: &[String]) -> Outcome {
    const FLAG: &str = "--listen-client-urls";
    if words.iter().any(|word| word == "--help" || word == "-h") {
        return print(&format!(
            "pintle's stand-in for etcd, for envtest. It stores nothing, and answers /health at \
             {FLAG}.\n"
        ));
    }
    let attached = words
        .iter()
        .find_map(|word| word.strip_prefix(FLAG)?.strip_prefix('='));
    let urls = attached.or_else(|| {
        words
            .iter()
            .skip_while(|word| *word != FLAG)
            .nth(1)
            .map(String::as_str)
    });
    let (endpoint, _) = Endpoint::from_url(
        urls.and_then(|urls| urls.split(',').next())
            .ok_or(format!("the stand-in for etcd needs {FLAG}"))?,
    )?;
    let listener = TcpListener::bind((endpoint.host.as_str(), endpoint.port))
        .map_err(|error| format!("cannot listen on {endpoint}: {error}"))?;
    crate::parent::exit_with_it();
    // A probe that fails is tried again by whoever made it.
    listener
        .incoming()
        .flatten()
        .for_each(|stream| drop(answer_probe(stream)));
    Ok(())
}

fn answer_probe(mut stream: TcpStream) -> std::io::Result<()> {
    stream.set_read_timeout(Some(PROBE_TIMEOUT))?;
    let head: Vec<String> = BufReader::new((&stream).take(MAX_PROBE_BYTES))
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let is_health = head
        .first()
        .is_some_and(|line| line.starts_with("GET /health"));
    let (status, body) = if is_health {
        ("200 OK", HEALTH)
    } else {
        ("404 Not Found", "")
    };
    stream.write_all(
        format!(
            "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
            body.len()
        )
        .as_bytes(),
    )
}

/// Whether `--etcd-servers` names the stand-in. Anything that does not say so itself, or does not answer, is taken for a real etcd.
pub(crate) async fn is_stand_in(servers: &[String]) -> bool {
    let [url] = servers else { return false };
    let Some((endpoint, _)) = Endpoint::from_url(url)
        .ok()
        .filter(|(endpoint, _)| endpoint.tls_name.is_none())
    else {
        return false;
    };
    let probe = async {
        let mut stream =
            tokio::net::TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
        let mut answer = String::new();
        stream
            .write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            .await?;
        stream
            .take(MAX_PROBE_BYTES)
            .read_to_string(&mut answer)
            .await
            .map(|_| answer.ends_with(HEALTH))
    };
    matches!(
        tokio::time::timeout(PROBE_TIMEOUT, probe).await,
        Ok(Ok(true))
    )
}
