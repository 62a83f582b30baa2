//! What is read can be written, and reads back the same.

#![no_main]

use pintle_value::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(value) = json::parse(bytes) {
        assert_eq!(json::parse(&json::to_vec(&value)).unwrap(), value);
    }
});
