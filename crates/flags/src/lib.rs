//! Command-line flags in kube-apiserver's syntax.
//!
//! Each crate declares its own options with [`flags!`]. The declaration is the struct, its
//! defaults, the parser's table and the help text, so none of them can drift from the others.

mod parse;
mod values;

pub use parse::{Error, parse};
pub use values::{FlagValue, Repeated};

/// What the help and the parser know of one flag.
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    /// The heading that it is listed under.
    pub section: &'static str,
    /// The field's name; the flag's has hyphens for its underscores.
    pub field: &'static str,
    /// What sort of value it takes, for the help. Empty for a switch, which needs none.
    pub placeholder: &'static str,
    /// The default, as it would be written on the command line.
    pub default: &'static str,
    /// The field's documentation.
    pub help: &'static str,
}

impl Flag {
    /// The name without its leading hyphens.
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }
}

/// A set of options that flags fill in.
pub trait Flags {
    /// Appends the description of each flag.
    fn describe(flags: &mut Vec<Flag>);

    /// Sets the flag whose field is `field`, or returns `None` if it is not one of these.
    /// `is_first` is false when the flag was given before, so that a list grows instead of being replaced.
    fn set(&mut self, field: &str, text: &str, is_first: bool) -> Option<Result<(), String>>;
}

/// Declares a struct of options, with one flag for each field.
///
/// ```text
/// flags! {
///     /// How requests are audited.
///     pub struct AuditOptions in "Audit" {
///         /// The file to write events to; `-` is standard output.
///         audit_log_path: Option<PathBuf> = "",
///         /// Megabytes at which the file is rotated.
///         audit_log_maxsize: u32 = "100",
///     }
/// }
/// ```
///
/// A field's documentation is its help, so write it for users, with the summary in the first
/// sentence. An empty default is the type's [`Default`]. See [`FlagValue`] for the types.
#[macro_export]
macro_rules! flags {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident in $section:literal {
            $($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:literal,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug)]
        $visibility struct $name {
            $($(#[doc = $help])+ pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $crate::default_of($default),)* }
            }
        }

        impl $crate::Flags for $name {
            fn describe(flags: &mut Vec<$crate::Flag>) {
                flags.extend([$($crate::Flag {
                    section: $section,
                    field: stringify!($field),
                    placeholder: <$type as $crate::FlagValue>::PLACEHOLDER,
                    default: $default,
                    help: concat!($($help),+).trim_ascii(),
                },)*]);
            }

            fn set(&mut self, field: &str, text: &str, is_first: bool) -> Option<Result<(), String>> {
                match field {
                    $(stringify!($field) => Some($crate::FlagValue::assign(&mut self.$field, text, is_first)),)*
                    _ => None,
                }
            }
        }
    };
}

/// Declares a struct whose fields are sets of options, and which takes all their flags.
#[macro_export]
macro_rules! flag_groups {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident { $($(#[$about:meta])* $field:ident: $type:ty,)* }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default)]
        $visibility struct $name {
            $($(#[$about])* pub $field: $type,)*
        }

        impl $crate::Flags for $name {
            fn describe(flags: &mut Vec<$crate::Flag>) {
                $(<$type as $crate::Flags>::describe(flags);)*
            }

            fn set(&mut self, field: &str, text: &str, is_first: bool) -> Option<Result<(), String>> {
                None$(.or_else(|| $crate::Flags::set(&mut self.$field, field, text, is_first)))*
            }
        }
    };
}

/// The value that a declaration's default spells.
#[doc(hidden)]
pub fn default_of<T: FlagValue + Default>(text: &'static str) -> T {
    if text.is_empty() {
        T::default()
    } else {
        T::parse(text).expect("a flag's declared default parses")
    }
}

/// Notes what each flag is given, by the name of its field. Put it first in a group.
#[derive(Clone, Debug, Default)]
pub struct Given(pub std::collections::BTreeMap<String, Vec<String>>);

impl Flags for Given {
    fn describe(_: &mut Vec<Flag>) {}

    fn set(&mut self, field: &str, text: &str, _: bool) -> Option<Result<(), String>> {
        self.0.entry(field.into()).or_default().push(text.into());
        None
    }
}
