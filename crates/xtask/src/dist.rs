//! What a release ships: a tarball, the bare program and a Python wheel.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Outcome, run, workspace};

/// Builds the program. On Linux it is static, so that it runs on any distribution and in an empty image.
fn build() -> Outcome<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--profile", "dist", "--locked", "--bin", "pintle"])
        .current_dir(workspace());
    let mut folder = std::env::current_exe()?.with_file_name("..");
    if OS == "linux" {
        // Naming the target keeps the flag from build scripts and macros, which cannot be static.
        let target = format!(
            "{ARCH}-unknown-linux-{}",
            if cfg!(target_env = "musl") {
                "musl"
            } else {
                "gnu"
            }
        );
        cargo
            .args(["--target", &target])
            .env("RUSTFLAGS", "-Ctarget-feature=+crt-static");
        folder.push(target);
    }
    run(&mut cargo)?;
    Ok(folder.join("dist/pintle"))
}

/// A program that is `given` is not taken to be static.
pub(crate) fn pack(given: Option<&Path>) -> Outcome {
    let program = &given.map_or_else(build, |given| Ok(std::path::absolute(given)?))?;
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
    fs::copy(program, output.join(&name))?;
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir"])
        .arg(&output)
        .arg(workspace().join("python"));
    if OS == "linux" && given.is_none() {
        pip.env(
            "PINTLE_PLATFORM",
            format!("manylinux_2_17_{ARCH}.musllinux_1_1_{ARCH}"),
        );
    }
    run(pip.env("PINTLE_PROGRAM", program))?;
    println!("{}", output.display());
    Ok(())
}
