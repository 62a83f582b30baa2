//! The release tarball.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{Outcome, run, workspace};

pub(crate) fn pack(program: &Path) -> Outcome {
    let name = format!("pintle-{}-{OS}-{ARCH}", env!("CARGO_PKG_VERSION"));
    let staging = tempfile::tempdir()?;
    let folder = staging.path().join(&name);
    fs::create_dir_all(folder.join("completions"))?;
    fs::copy(program, folder.join("pintle"))?;
    for (shell, file) in [
        ("bash", "pintle.bash"),
        ("zsh", "_pintle"),
        ("fish", "pintle.fish"),
    ] {
        run(Command::new(program)
            .args(["completions", shell])
            .stdout(fs::File::create(folder.join("completions").join(file))?))?;
    }
    run(Command::new("cp")
        .args(["-R", "README.md", "LICENSE", "NOTICE", "docs", "deploy"])
        .arg(&folder)
        .current_dir(workspace()))?;

    let output = workspace().canonicalize()?.join("target/dist");
    fs::create_dir_all(&output)?;
    let tarball = output.join(format!("{name}.tar.gz"));
    run(Command::new("tar")
        .arg("-czf")
        .arg(&tarball)
        .arg("-C")
        .arg(staging.path())
        .arg(&name))?;
    println!("{}", tarball.display());
    Ok(())
}
