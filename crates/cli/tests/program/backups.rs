//! Backups, and the commands that look into them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{MAPS, Running, eventually, pintle, pintle_in, printed, refusal};

const MAP: &str = r#"{"metadata": {"name": "settings"}, "data": {"colour": "red"}}"#;

#[tokio::test]
async fn one_backup_and_one_restore_bring_back_the_cluster_with_its_keys() {
    let home = tempfile::tempdir().unwrap();
    let run = |words: &str| pintle_in(home.path(), words);
    let server = Running::start(&mut run("up --secure-port=0 --event-ttl=2h"));
    let created = server.send("POST", MAPS, MAP).await;
    fs::write(home.path().join("pintle/pki/encryption.yaml"), "a key").unwrap();
    assert!(printed(&mut run("backup pintle/pintle.bak")).contains("private keys"));
    assert_eq!(
        home.path()
            .join("pintle/pintle.bak")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let about = printed(&mut run("verify pintle/pintle.bak"));
    assert!(
        about.contains("Taken:") && about.contains("pki/sa.key") && !about.contains("encryption"),
        "{about}"
    );

    printed(&mut run("restore pintle/pintle.bak --data-dir new"));
    assert!(
        refusal(&mut run("restore pintle/pintle.bak --data-dir new")).contains("already has data")
    );
    assert!(refusal(&mut run("up --secure-port=0 --data-dir new")).contains("--event-ttl=2h"));
    let mut restored = Running::start(&mut run("up --secure-port=0 --data-dir new --event-ttl=2h"));
    restored.client = server.client.clone();
    assert_eq!(
        restored
            .send("GET", &format!("{MAPS}/settings"), "")
            .await
            .uid(),
        created.uid()
    );
}

/// Runs the shell blocks of the page on backups that have only `pintle` in them, in their order.
#[tokio::test]
async fn the_documented_commands_work() {
    let home = tempfile::tempdir().unwrap();
    let server = Running::start(&mut pintle_in(home.path(), "up --secure-port=0"));
    server.send("POST", MAPS, MAP).await;
    let page = fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/backups.md"
    ))
    .unwrap();
    let blocks = page
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let script: String = blocks
        .filter(|block| {
            !["kubectl", "etcd", "pintle up"]
                .iter()
                .any(|word| block.contains(word))
        })
        .collect();
    let program = pintle().get_program().to_owned();
    let mut shell = Command::new("sh");
    shell.args([
        "-ec",
        &format!("pintle() {{ \"$PINTLE\" \"$@\"; }}\n{script}"),
    ]);
    let text = printed(
        shell
            .env("PINTLE", program)
            .env("XDG_DATA_HOME", home.path())
            .current_dir(&home),
    );
    for expected in [
        "all sound",
        "configmaps/default/settings\t",
        "colour: red",
        "objects removed",
        "nothing was changed",
    ] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
}

#[tokio::test]
async fn a_mistake_changes_nothing() {
    let home = tempfile::tempdir().unwrap();
    let run = |words: &str| pintle_in(home.path(), words);
    let server = Running::start(&mut run("up --secure-port=0"));
    fs::write(home.path().join("text"), "some text").unwrap();
    for (words, expected) in [
        ("objects remove namespaces/", "in use"),
        ("objects remove namespaces/ nothing/", "\"nothing/\""),
        ("objects get configmaps/default/none", "no object"),
        ("restore text --data-dir new", "not a pintle backup"),
        ("backup text", "already has data"),
        ("backup", "usage: pintle backup"),
        ("up --in-memory --backup-dir=b", "--backup-dir"),
        ("up --backup-dir=b --backup-keep=0", "--backup-keep"),
    ] {
        let said = refusal(&mut run(words));
        assert!(said.contains(expected), "{words}: {said}");
    }
    assert_eq!(server.code_of("/api/v1/namespaces/default").await, 200);
    assert!(!home.path().join("new").exists());
}

#[tokio::test]
async fn the_server_takes_backups_and_keeps_the_last_few() {
    let home = tempfile::tempdir().unwrap();
    let (run, folder) = (
        |words: &str| pintle_in(home.path(), words),
        home.path().join("backups"),
    );
    fs::create_dir(&folder).unwrap();
    let (old, own) = (
        folder.join("pintle-2020-01-01T00.00.00Z.backup"),
        folder.join("pintle-mine.backup"),
    );
    for path in [&old, &own] {
        fs::write(path, "").unwrap();
    }
    let server = Running::start(&mut run(
        "up --secure-port=0 --backup-dir=backups --backup-interval=1s --backup-keep=2",
    ));
    eventually(async || !old.exists()).await;
    server.stop();
    let mut names: Vec<_> = fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    names.sort();
    assert!(names.len() == 3 && own.exists(), "{names:?}");
    assert!(
        printed(&mut run(&format!("verify backups/{}", names[1].display()))).contains("pki/ca.key")
    );
}
