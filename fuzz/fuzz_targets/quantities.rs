//! A canonical quantity stays as it is, and arithmetic never overflows.

#![no_main]

use pintle_value::quantity::{Quantity, canonical};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (first, second) = text.split_once(' ').unwrap_or((text, "1"));
    if let Ok(written) = canonical(first) {
        assert_eq!(canonical(&written).unwrap(), written);
    }
    if let (Ok(a), Ok(b)) = (Quantity::parse(first), Quantity::parse(second)) {
        assert_eq!(a.cmp(&b), b.cmp(&a).reverse());
        std::hint::black_box((
            (a + b).to_string(),
            (a - b).milli_value(),
            (a * b.value()).as_f64(),
        ));
    }
});
