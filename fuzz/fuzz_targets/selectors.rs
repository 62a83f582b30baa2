//! A label selector's text reads back as a selector with the same text.

#![no_main]

use pintle_value::selector::{FieldSelector, LabelSelector};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(selector) = LabelSelector::parse(text) {
        selector.matches(|_| Some("1"));
        let written = selector.to_string();
        assert_eq!(LabelSelector::parse(&written).unwrap().to_string(), written);
    }
    if let Ok(selector) = FieldSelector::parse(text) {
        selector.matches(|_| Some("1"));
    }
});
