//! Every function that an expression can call, as tables of signatures, prices and implementations.

/// The implementation of a function: a match on its arguments, in which anything else is "no such overload".
macro_rules! on {
    ($context:pat => $($arguments:pat $(if $guard:expr)? => $result:expr),+ $(,)?) => {
        |args, $context| match args {
            $($arguments $(if $guard)? => Ok($result),)+
            _ => Err($crate::runtime::EvalError::NoOverload),
        }
    };
}

mod authorizer;
mod conversions;
pub(crate) mod format_string;
pub(crate) mod lists;
mod named_formats;
mod network;
mod operators;
mod optionals;
mod quantity;
mod semver;
mod strings;
mod time;
mod url;

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::price::Price;
use crate::runtime::{Meter, Outcome, Val};
use crate::types::Type;

type Implementation = for<'a> fn(&[Val<'a>], &Meter<'a>) -> Outcome<'a>;

#[derive(Debug)]
pub(crate) struct Function {
    name: &'static str,
    /// Separated by `;`. A method's is `string.(int) string`, and a function's `(string, int) string`.
    /// `A` and `B` stand for any type, and `T` for each of the types that follow a `|`.
    signatures: &'static str,
    pub price: Price,
    /// The minor version of the release that added it, if that came after its library.
    since: u8,
    pub call: Implementation,
}

const fn function(name: &'static str, signatures: &'static str, call: Implementation) -> Function {
    Function {
        name,
        signatures,
        price: Price::Fixed(1),
        since: 0,
        call,
    }
}

impl Function {
    const fn costs(mut self, price: Price) -> Self {
        self.price = price;
        self
    }

    const fn since(mut self, minor: u8) -> Self {
        self.since = minor;
        self
    }
}

/// One signature of a function. A method's receiver is its first parameter.
pub(crate) struct Overload {
    /// The minor version of the release that added it.
    pub since: u8,
    pub function: &'static Function,
    pub method: bool,
    pub parameters: Vec<Type>,
    pub result: Type,
}

/// Each library, with the minor version of the release that added it.
static LIBRARIES: [(u8, &[Function]); 13] = [
    (0, operators::FUNCTIONS),
    (0, conversions::FUNCTIONS),
    (0, optionals::FUNCTIONS),
    (0, strings::FUNCTIONS),
    (29, format_string::FUNCTIONS),
    (0, lists::FUNCTIONS),
    (0, time::FUNCTIONS),
    (0, url::FUNCTIONS),
    (30, network::FUNCTIONS),
    (28, quantity::FUNCTIONS),
    (33, semver::FUNCTIONS),
    (31, named_formats::FUNCTIONS),
    (27, authorizer::FUNCTIONS),
];

pub(crate) fn overloads(name: &str) -> &'static [Overload] {
    static BY_NAME: LazyLock<HashMap<&str, Vec<Overload>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (since, function) in LIBRARIES
            .iter()
            .flat_map(|(since, functions)| functions.iter().map(|function| (*since, function)))
        {
            for signature in function.signatures.split(';') {
                let (signature, choices) = signature.split_once('|').unwrap_or((signature, "dyn"));
                let overloads = choices.split_whitespace().map(|choice| Overload {
                    since: since.max(function.since),
                    ..overload(function, signature, choice)
                });
                by_name.entry(function.name).or_default().extend(overloads);
            }
        }
        by_name
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

fn overload(
    function: &'static Function,
    signature: &'static str,
    choice: &'static str,
) -> Overload {
    let words = signature
        .split(|c: char| !c.is_ascii_alphabetic() && c != '_')
        .filter(|word| !word.is_empty());
    let mut words = words.map(|word| if word == "T" { choice } else { word });
    let mut parameters: Vec<_> = std::iter::from_fn(|| read_type(&mut words)).collect();
    let result = parameters.pop().unwrap_or(Type::Dyn);
    Overload {
        since: 0,
        function,
        method: signature.contains(".("),
        parameters,
        result,
    }
}

/// Each type constructor has a fixed number of parameters, so the words alone determine the type.
fn read_type(words: &mut impl Iterator<Item = &'static str>) -> Option<Type> {
    Some(match words.next()? {
        "A" => Type::Parameter(0),
        "B" => Type::Parameter(1),
        "dyn" => Type::Dyn,
        "list" => Type::list(read_type(words)?),
        "optional" => Type::optional(read_type(words)?),
        "map" => Type::map(read_type(words)?, read_type(words)?),
        name => Type::Plain(name),
    })
}
