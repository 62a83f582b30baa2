//! What differs on the wire between resources: media, patches, and the shape of objects and errors.

/// An encoding of objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Media {
    /// JSON.
    #[default]
    Json,
    /// YAML.
    Yaml,
    /// Protobuf, in Kubernetes' envelope.
    Protobuf,
}

impl Media {
    /// Every one.
    pub const ALL: [Media; 3] = [Media::Json, Media::Yaml, Media::Protobuf];

    /// Its name in `Content-Type` and `Accept`.
    pub fn content_type(self) -> &'static str {
        match self {
            Media::Json => "application/json",
            Media::Yaml => "application/yaml",
            Media::Protobuf => "application/vnd.kubernetes.protobuf",
        }
    }
}

/// A way to write a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchType {
    /// RFC 6902.
    Json,
    /// RFC 7386.
    Merge,
    /// Server-side apply.
    Apply,
    /// Kubernetes' strategic merge.
    Strategic,
}

impl PatchType {
    /// Its name in `Content-Type`.
    pub fn content_type(self) -> &'static str {
        match self {
            PatchType::Json => "application/json-patch+json",
            PatchType::Merge => "application/merge-patch+json",
            PatchType::Apply => "application/apply-patch+yaml",
            PatchType::Strategic => "application/strategic-merge-patch+json",
        }
    }
}

/// How kube-apiserver finds the code for a request, which shows in what it refuses and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    /// Each method and path is registered. Refusals name no resource, and `HEAD` is not served.
    ByPath,
    /// One handler goes by the verb. Refusals name the resource, and `HEAD` is a `GET`.
    ByVerb,
}

/// How a resource is spoken to.
#[derive(Debug)]
pub struct Dialect {
    /// The encodings of its objects.
    pub media: &'static [Media],
    /// The patches that it takes.
    pub patch_types: &'static [PatchType],
    /// Whether each object has its own `apiVersion` and `kind`, in a request's body and in a list
    /// too. If not, the URL or the list supplies them.
    pub states_own_type: bool,
    /// Whether its JSON is that of Go structs, with their raw fields, zero times and omitted fields.
    pub has_go_types: bool,
    /// How its routes behave.
    pub routing: Routing,
}

impl Dialect {
    /// That of the built-in resources.
    pub const TYPED: &Dialect = &Dialect {
        media: &Media::ALL,
        patch_types: &[
            PatchType::Json,
            PatchType::Merge,
            PatchType::Apply,
            PatchType::Strategic,
        ],
        states_own_type: false,
        has_go_types: true,
        routing: Routing::ByPath,
    };

    /// That of the resources that CRDs define.
    pub const UNSTRUCTURED: &Dialect = &Dialect {
        media: &[Media::Json, Media::Yaml],
        patch_types: &[PatchType::Json, PatchType::Merge, PatchType::Apply],
        states_own_type: true,
        has_go_types: false,
        routing: Routing::ByVerb,
    };
}
