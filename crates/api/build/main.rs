//! Turns the facts into schema statics and typed views, so that nothing is parsed at start.

mod facts;
mod statics;
mod views;

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=facts");
    let facts = facts::Facts::read(Path::new("facts"))?;
    let out = std::env::var("OUT_DIR")?;
    std::fs::write(
        Path::new(&out).join("statics.rs"),
        statics::generate(&facts)?,
    )?;
    std::fs::write(Path::new(&out).join("views.rs"), views::generate(&facts)?)?;
    Ok(())
}
