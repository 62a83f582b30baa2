//! What is read can be written, and reads back the same.

#![no_main]

use pintle_value::yaml;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(value) = yaml::parse(bytes) {
        let written = yaml::to_string(&value);
        assert_eq!(yaml::parse(written.as_bytes()).unwrap(), value, "{written}");
    }
});
