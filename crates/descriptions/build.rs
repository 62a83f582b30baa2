//! Collects the descriptions.

fn main() {}
