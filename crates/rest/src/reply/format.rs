//! Content negotiation.

use http::header::{ACCEPT, USER_AGENT};
use http::request::Parts;
use pintle_resource::{Media, Resource};
use pintle_schema::json::Style;
use pintle_schema::{Schema, protobuf};
use pintle_value::{Status, Value, boolean, json, yaml};

use crate::call::Call;

/// How many of an `Accept` header's choices are considered.
const MAX_RANGES: usize = 32;

/// What a reply shows of its objects. Each has the `apiVersion` that it is shown in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    Whole,
    Table(&'static str, Embedded),
    Metadata(&'static str),
    MetadataList(&'static str),
}

/// What a table's rows carry of their objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Embedded {
    Nothing,
    Metadata,
    Object,
}

/// One of the choices in an `Accept` header.
#[derive(Clone, Copy)]
pub struct MediaRange<'a> {
    name: &'a str,
    parameters: &'a str,
}

impl<'a> MediaRange<'a> {
    /// A request's choices, best first. Without any it accepts anything.
    pub fn accepted(head: &'a Parts) -> Vec<MediaRange<'a>> {
        let header = head
            .headers
            .get(ACCEPT)
            .and_then(|value| value.to_str().ok())
            .filter(|text| !text.is_empty());
        let mut ranges: Vec<_> = header
            .unwrap_or("*/*")
            .split(',')
            .take(MAX_RANGES)
            .map(MediaRange::parse)
            .collect();
        let quality = |range: &MediaRange<'_>| {
            range
                .parameter("q")
                .map_or(1.0, |text| text.parse::<f32>().unwrap_or(0.0))
        };
        let vagueness = |range: &MediaRange<'_>| range.name.matches('*').count();
        ranges.sort_by(|left, right| {
            quality(right)
                .total_cmp(&quality(left))
                .then(vagueness(left).cmp(&vagueness(right)))
        });
        ranges
    }

    /// One choice, with its parameters.
    pub fn parse(text: &'a str) -> MediaRange<'a> {
        let (name, parameters) = text.split_once(';').unwrap_or((text, ""));
        MediaRange {
            name: name.trim(),
            parameters,
        }
    }

    /// The type and subtype.
    pub fn name(&self) -> &'a str {
        self.name
    }

    pub(crate) fn parameter(&self, wanted: &str) -> Option<&'a str> {
        let mut pairs = self
            .parameters
            .split(';')
            .filter_map(|pair| pair.split_once('='));
        pairs
            .find(|(name, _)| name.trim() == wanted)
            .map(|(_, value)| value.trim())
    }

    /// The encoding that it names; a wildcard is JSON.
    pub(crate) fn media(&self) -> Option<Media> {
        let named = Media::ALL
            .into_iter()
            .find(|media| media.content_type() == self.name);
        named.or_else(|| matches!(self.name, "*/*" | "*" | "application/*").then_some(Media::Json))
    }

    /// The group, version and kind that it asks objects to be shown as; all empty if it does not.
    pub fn conversion(&self) -> [&'a str; 3] {
        ["g", "v", "as"].map(|name| self.parameter(name).unwrap_or(""))
    }

    fn form(&self) -> Option<Form> {
        let (api_version, kind) = match self.conversion() {
            ["", "", ""] => return Some(Form::Whole),
            ["meta.k8s.io", "v1", kind] => ("meta.k8s.io/v1", kind),
            ["meta.k8s.io", "v1beta1", kind] => ("meta.k8s.io/v1beta1", kind),
            _ => return None,
        };
        match kind {
            "Table" => Some(Form::Table(api_version, Embedded::Metadata)),
            "PartialObjectMetadata" => Some(Form::Metadata(api_version)),
            "PartialObjectMetadataList" => Some(Form::MetadataList(api_version)),
            _ => None,
        }
    }
}

/// How a reply is written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Format {
    pub media: Media,
    pub form: Form,
    /// Whether JSON is indented.
    pub is_pretty: bool,
    pub style: Style,
    /// Whether a large reply is sent as gzip.
    pub compresses: bool,
}

/// What a request can be answered with.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'a> {
    pub row: &'a Resource,
    pub has_table: bool,
    pub is_stream: bool,
    /// How the release writes JSON.
    pub style: Style,
}

impl Format {
    /// The best format that a request accepts for a resource's objects.
    pub fn negotiate(call: &Call, offer: Offer<'_>) -> Result<Format, Status> {
        let dialect = offer.row.dialect;
        let is_offered = |media: Media, form: Form| match (media, form) {
            (_, Form::Table(..)) if media == Media::Protobuf || !offer.has_table => false,
            (Media::Yaml, _) if offer.is_stream => false,
            (_, Form::Whole) => dialect.media.contains(&media),
            _ => true,
        };
        let mut format = Format::best(call, is_offered).ok_or_else(not_acceptable)?;
        if dialect.has_go_types {
            format.style = offer.style;
        }
        if let Form::Table(_, embedded) = &mut format.form {
            *embedded = match call.info.query.text("includeObject") {
                "" | "Metadata" => Embedded::Metadata,
                "Object" => Embedded::Object,
                "None" => Embedded::Nothing,
                other => {
                    return Err(Status::bad_request(format_args!(
                        "includeObject must be Metadata, Object or None, not {other:?}"
                    )));
                }
            };
        }
        Ok(format)
    }

    /// The best format that a request accepts for a value that has one form only.
    pub(super) fn plain(call: &Call) -> Option<Format> {
        Format::best(call, |_, form| form == Form::Whole)
    }

    /// For bytes that are ready, and can only be compressed.
    pub(super) fn of_bytes(call: &Call) -> Format {
        Format {
            compresses: call.may_compress && call.accepts_gzip(),
            ..Format::default()
        }
    }

    fn best(call: &Call, is_offered: impl Fn(Media, Form) -> bool) -> Option<Format> {
        let ranges = MediaRange::accepted(&call.head);
        let mut choices = ranges
            .iter()
            .filter_map(|range| Some((range, range.media()?, range.form()?)));
        let (range, media, form) = choices.find(|(_, media, form)| is_offered(*media, *form))?;
        Some(Format {
            media,
            form,
            is_pretty: range.parameter("pretty") == Some("1") || wants_indentation(call),
            ..Format::of_bytes(call)
        })
    }

    /// A built-in value as a whole body.
    pub fn encode(self, schema: &Schema, value: &Value) -> Vec<u8> {
        match self.media {
            Media::Protobuf => protobuf::encode_object(schema, value),
            _ => self.finish(pintle_schema::json::to_vec(schema, value)),
        }
    }

    /// Whether compact JSON has to be laid out again.
    pub(super) fn is_for_people(self) -> bool {
        self.media == Media::Yaml || self.media == Media::Json && self.is_pretty
    }

    /// Makes a whole body of compact JSON or of protobuf.
    pub(super) fn finish(self, rendered: Vec<u8>) -> Vec<u8> {
        match self.media {
            Media::Protobuf => rendered,
            Media::Json if self.is_pretty => json::indent(&rendered),
            // An object nested almost to the limit exceeds it inside a list. JSON is YAML too.
            Media::Yaml if let Ok(value) = json::parse(&rendered) => {
                yaml::to_string(&value).into_bytes()
            }
            Media::Json | Media::Yaml => {
                let mut line = rendered;
                line.push(b'\n');
                line
            }
        }
    }
}

/// People at a terminal or in a browser get indented JSON unless they say otherwise.
fn wants_indentation(call: &Call) -> bool {
    match call.info.query.text("pretty") {
        "" => ["curl", "Wget", "Mozilla"]
            .iter()
            .any(|name| call.header(USER_AGENT).starts_with(name)),
        choice => boolean::parse(choice) == Some(true),
    }
}

pub(super) fn not_acceptable() -> Status {
    let offered = Media::ALL.map(Media::content_type).join(", ");
    Status::new(
        406,
        "NotAcceptable",
        format_args!("only the following media types are accepted: {offered}"),
    )
}
