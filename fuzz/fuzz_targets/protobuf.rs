//! A message of any built-in kind that decodes has a stable encoding, which transcodes to valid JSON.

#![no_main]

use pintle_schema::json::Style;
use pintle_schema::protobuf::{self, Stamp, Transcoder, WrittenBy};

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (choice, message) = input;
    let kinds = pintle_api::types()
        .iter()
        .filter(|declared| declared.schema.as_struct().is_some_and(|it| it.is_resource));
    let declared = kinds.cycle().nth(usize::from(choice)).unwrap();
    let schema = declared.schema;
    let stamp = || Stamp {
        api_version: declared.api_version,
        kind: declared.name,
        resource_version: "1",
    };
    let _ = Transcoder::for_list(Style::default(), 8).write(schema, message, stamp(), &mut Vec::new());
    let Ok(object) = protobuf::decode(schema, message, WrittenBy::Client) else {
        return;
    };

    let encoded = protobuf::encode_object(schema, &object);
    let again = protobuf::decode_object(schema, &encoded, WrittenBy::Client).unwrap();
    let message = protobuf::Envelope::open(&encoded).unwrap().message;
    assert_eq!(
        protobuf::Envelope::open(&protobuf::encode_object(schema, &again))
            .unwrap()
            .message,
        message
    );
    let mut json = Vec::new();
    Transcoder::for_list(Style::default(), 8)
        .write(schema, message, stamp(), &mut json)
        .unwrap();
    pintle_value::json::parse(&json).unwrap();
});
