//! An expression is refused with a position in its text, or can be estimated and evaluated.

#![no_main]

use pintle_cel::{Env, Evaluation, Expect, InputShape};
use pintle_value::value;

libfuzzer_sys::fuzz_target!(|source: &str| {
    let env = Env::default().with_input("self", InputShape::any());
    match env.compile(source, Expect::Any) {
        Err(error) => assert!(error.line <= source.split('\n').count()),
        Ok(program) => {
            let input = value!({"s": "žl,a", "n": 7, "f": 0.5, "l": [3, "a", null], "m": {"a": 1}});
            program.estimated_cost();
            let _ = Evaluation::new(100_000)
                .with("self", &input)
                .value(&program);
        }
    }
});
