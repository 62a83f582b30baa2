//! Links an optimised program in the order of `start.ld`, which keeps an idle server small and its requests' code together.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=start.ld");
    let text = |name: &str| var(name).unwrap_or_default();
    // Some linkers that people choose, such as gold and mold, cannot take the script.
    let is_chosen = var("RUSTC_LINKER").is_ok()
        || ["link", "fuse-ld"]
            .iter()
            .any(|word| text("CARGO_ENCODED_RUSTFLAGS").contains(word));
    if text("TARGET") == "x86_64-unknown-linux-gnu" && text("PROFILE") == "release" && !is_chosen {
        println!(
            "cargo::rustc-link-arg-bins=-T{}/start.ld",
            text("CARGO_MANIFEST_DIR")
        );
    }
}
