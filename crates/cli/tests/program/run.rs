//! `pintle run`.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::Stdio;

use crate::support::*;

#[test]
fn a_command_gets_a_kubeconfig_and_its_status_is_passed_on() {
    let script = r#"grep -q 127.0.0.1 "$KUBECONFIG" && test -z "$KUBERNETES_SERVICE_HOST" && test "$0" = --help && exit 7"#;
    for (command, code) in [
        (&["sh", "-c", script, "--help"][..], 7),
        (&["sh", "-c", "kill -9 $$"], 137),
        (&["no such program"], 127),
    ] {
        let output = pintle()
            .args(["run", "--"])
            .args(command)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .output()
            .unwrap();
        assert_eq!(
            (output.status.code(), &output.stdout[..]),
            (Some(code), &b""[..])
        );
    }
}

#[test]
fn manifests_are_loaded_in_the_order_that_they_need() {
    let folder = tempfile::tempdir().unwrap();
    let definition = include_str!("../../../../examples/pytest/crds/widgets.yaml");
    let widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a, namespace: shop}\n";
    let text = format!(
        "\u{feff}{widget}---\n---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: shop}}}}\n"
    );
    std::fs::write(folder.path().join("a.yaml"), text.replace('\n', "\r\n")).unwrap();
    assert!(
        refusal(&mut pintle_in(folder.path(), "run --load . -- true"))
            .contains(r#"the Widget "a" was refused"#)
    );
    std::fs::write(folder.path().join("z.yaml"), definition).unwrap();
    assert_eq!(
        printed(&mut pintle_in(folder.path(), "run --load . -- echo loaded")),
        "loaded\n"
    );
    assert!(
        refusal(&mut pintle_in(folder.path(), "run --data-dir here -- true"))
            .contains("keeps nothing")
    );
}

#[test]
fn a_tethered_server_ends_with_its_input() {
    let mut server = pintle()
        .args(["run", "--tethered"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let path = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(Path::new(&path).exists());
    assert!(server.wait().unwrap().success());
    assert!(!Path::new(&path).exists());
}

#[cfg(target_os = "linux")]
#[test]
fn envtests_stand_in_ends_with_a_killed_test() {
    let folder = tempfile::tempdir().unwrap();
    printed(&mut pintle_in(folder.path(), "envtest ."));
    // It has two threads once it is watching its parent.
    let script = "./etcd --listen-client-urls=http://127.0.0.1:0 & until [ $(ls /proc/$!/task | wc -l) = 2 ]; do :; done; kill -9 $$";
    let mut test = std::process::Command::new("sh")
        .args(["-c", script])
        .current_dir(folder.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(
        test.stdout
            .take()
            .unwrap()
            .read_to_end(&mut Vec::new())
            .unwrap(),
        0
    );
    assert!(!test.wait().unwrap().success());
}
