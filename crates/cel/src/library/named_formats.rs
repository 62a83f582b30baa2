//! `format.dns1123Label().validate(text)` and its relatives.

use pintle_value::names;

use super::{Function, function};
use crate::formats;
use crate::price::Price;
use crate::runtime::Val::{self, Format, Str};
use crate::scalars::NamedFormat;
use crate::scalars::url::Url;

/// Declares the formats, a function that returns each, and the functions over all of them.
macro_rules! named_formats {
    ($($name:literal => $check:expr,)+) => {
        static FORMATS: &[NamedFormat] = &[$(NamedFormat { name: $name, check: $check }),+];

        pub(super) static FUNCTIONS: &[Function] = &[
            $(function(concat!("format.", $name), "() format", |_, _| {
                Ok(named($name).unwrap_or(Val::Null))
            }),)+
            function("format.named", "(string) optional<format>", on!(_ =>
                [Str(name)] => Val::optional(named(name)),
            )),
            function("validate", "format.(string) optional<list<string>>", on!(_ =>
                [Format(format), Str(text)] => {
                    let fault = (format.check)(text).err();
                    Val::optional(fault.map(|why| Val::list([Val::borrowed(why)])))
                },
            )).costs(Price::NamedFormat),
        ];
    };
}

named_formats! {
    "dns1123Label" => names::dns_label,
    "dns1123Subdomain" => names::dns_subdomain,
    "dns1035Label" => names::dns1035_label,
    "qualifiedName" => names::qualified_name,
    "labelValue" => names::label_value,
    "dns1123LabelPrefix" => |text| names::name_prefix(text, names::dns_label),
    "dns1123SubdomainPrefix" => |text| names::name_prefix(text, names::dns_subdomain),
    "dns1035LabelPrefix" => |text| names::name_prefix(text, names::dns1035_label),
    "uri" => |text| Url::parse_request(text).map(drop),
    "uuid" => |text| {
        formats::is_uuid(text, None).then_some(()).ok_or("does not match the UUID format")
    },
    "byte" => |text| formats::is_base64(text).then_some(()).ok_or("invalid base64"),
    "date" => |text| formats::date(text).map(drop).ok_or("invalid date"),
    "datetime" => |text| formats::date_time(text).map(drop).ok_or("invalid datetime"),
}

fn named<'a>(name: &str) -> Option<Val<'a>> {
    FORMATS
        .iter()
        .find(|format| format.name == name)
        .map(Format)
}
