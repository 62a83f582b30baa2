//! `'%s'.format([...])`

use std::fmt::Write;

use super::strings::quote;
use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Bytes, Double, Int, List, Str, Uint};
use crate::runtime::{self, EvalError, Meter, Outcome, failure, to_text, with_signed_exponent};
use crate::types::Type;

const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;

pub(super) static FUNCTIONS: &[Function] = &[function(
    "format",
    "string.(list<dyn>) string",
    on!(context => [Str(template), List(values)] => format(template, values, context)?),
)
.costs(Price::Reads(0))];

enum Piece<'t> {
    Text(&'t str),
    Clause { verb: char, precision: usize },
}

fn parse(mut template: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((text, clause)) = template.split_once('%') {
        let (precision, rest) = match clause.strip_prefix('.') {
            Some(rest) => {
                let (digits, rest) =
                    rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
                let precision = digits
                    .parse()
                    .ok()
                    .filter(|precision| *precision <= MAX_PRECISION);
                (
                    precision.ok_or_else(|| {
                        format!("a formatting clause's precision must be 0 to {MAX_PRECISION}")
                    })?,
                    rest,
                )
            }
            None => (DEFAULT_PRECISION, clause),
        };
        let mut characters = rest.chars();
        let piece = match characters.next() {
            Some('%') => Piece::Text("%"),
            Some(verb @ ('s' | 'd' | 'f' | 'e' | 'b' | 'x' | 'X' | 'o')) => {
                Piece::Clause { verb, precision }
            }
            Some(other) => return Err(format!("unrecognized formatting clause {other:?}")),
            None => return Err("the format string ends within a clause".into()),
        };
        pieces.extend([Piece::Text(text), piece]);
        template = characters.as_str();
    }
    pieces.push(Piece::Text(template));
    Ok(pieces)
}

/// Checks a constant template against the types of a literal list of arguments.
pub(crate) fn check<'t>(
    template: &str,
    mut arguments: impl Iterator<Item = &'t Type>,
) -> Result<(), String> {
    for piece in parse(template)? {
        let Piece::Clause { verb, .. } = piece else {
            continue;
        };
        let ty = arguments
            .next()
            .ok_or("the format string has more clauses than arguments")?;
        let allowed: &[&str] = match verb {
            's' => &[
                "string",
                "bool",
                "bytes",
                "int",
                "uint",
                "double",
                "duration",
                "timestamp",
                "type",
            ],
            'f' | 'e' => &["double", "string"],
            'b' => &["int", "uint", "bool"],
            'x' | 'X' => &["int", "uint", "string", "bytes"],
            _ => &["int", "uint"],
        };
        let printable = verb == 's' && matches!(ty, Type::List(_) | Type::Map(..) | Type::Null);
        if !(printable || ty.is_dynamic() || allowed.iter().any(|name| ty.is(name))) {
            return Err(format!(
                "the clause %{verb} cannot format a value of type '{ty}'"
            ));
        }
    }
    arguments.next().map_or(Ok(()), |_| {
        Err("the format string has fewer clauses than arguments".into())
    })
}

fn format<'a>(template: &str, values: &runtime::List<'a>, context: &Meter<'a>) -> Outcome<'a> {
    let (mut out, mut values) = (String::new(), values.iter());
    for piece in parse(template).map_err(failure)? {
        match piece {
            Piece::Text(text) => out.push_str(text),
            Piece::Clause { verb, precision } => {
                let value = values.next().ok_or_else(|| {
                    failure("the format string has more clauses than arguments")
                })??;
                context.charge(value.size() / 10)?;
                out.push_str(&clause(verb, precision, &value, context)?);
            }
        }
    }
    Ok(Val::text(out))
}

fn clause(
    verb: char,
    precision: usize,
    value: &Val<'_>,
    context: &Meter<'_>,
) -> Result<String, EvalError> {
    let unfit = || {
        failure(format_args!(
            "the clause %{verb} cannot format a value of type {}",
            value.type_name()
        ))
    };
    let hexadecimal = |bytes: &[u8]| {
        bytes.iter().fold(String::new(), |mut out, byte| {
            let _ = write!(out, "{byte:02x}");
            out
        })
    };
    let integer = |sign: &str, magnitude: u64| match verb {
        'd' => Ok(format!("{sign}{magnitude}")),
        'b' => Ok(format!("{sign}{magnitude:b}")),
        'o' => Ok(format!("{sign}{magnitude:o}")),
        'x' | 'X' => Ok(format!("{sign}{magnitude:x}")),
        _ => Err(unfit()),
    };
    let text = match (verb, value) {
        ('s', List(_) | Val::Map(_) | Val::Null) => nested(value, context)?,
        ('s', _) => to_text(value).map_err(|_| unfit())?,
        ('f', Double(number)) if number.is_finite() => grouped(&format!("{number:.precision$}")),
        ('e', Double(number)) if number.is_finite() => {
            with_signed_exponent(&format!("{number:.precision$e}"))
        }
        ('f' | 'e', Double(number)) => number.to_string().replace("inf", "∞"),
        ('f' | 'e', Str(text)) if matches!(&**text, "NaN" | "Infinity" | "-Infinity") => {
            text.replace("Infinity", "∞")
        }
        ('b', Bool(flag)) => u8::from(*flag).to_string(),
        ('x' | 'X', Str(text)) => hexadecimal(text.as_bytes()),
        ('x' | 'X', Bytes(bytes)) => hexadecimal(bytes),
        (_, Int(number)) => integer(if *number < 0 { "-" } else { "" }, number.unsigned_abs())?,
        (_, Uint(number)) => integer("", *number)?,
        _ => return Err(unfit()),
    };
    Ok(if verb == 'X' {
        text.to_ascii_uppercase()
    } else {
        text
    })
}

/// Puts commas between the thousands, as the American locale that Kubernetes formats in does.
fn grouped(number: &str) -> String {
    let whole_length = number.find('.').unwrap_or(number.len());
    let mut out = String::new();
    for (index, character) in number.char_indices() {
        if index < whole_length
            && (whole_length - index).is_multiple_of(3)
            && out.ends_with(|c: char| c.is_ascii_digit())
        {
            out.push(',');
        }
        out.push(character);
    }
    out
}

/// A value as it appears within a list or map: much as an expression would write it.
fn nested(value: &Val<'_>, context: &Meter<'_>) -> Result<String, EvalError> {
    context.charge(1 + value.size() / 10)?;
    Ok(match value {
        Val::Null => "null".into(),
        Str(text) => quote(text),
        Bytes(_) => format!("b{}", quote(&to_text(value)?)),
        Double(number) if number.is_finite() => format!("{number:.DEFAULT_PRECISION$}"),
        Double(_) => quote(&to_text(value)?),
        Val::Duration(_) => format!("duration({})", quote(&to_text(value)?)),
        Val::Timestamp(..) => format!("timestamp({})", quote(&to_text(value)?)),
        Val::Type(name) => format!("type({name})"),
        List(list) => format!(
            "[{}]",
            list.iter()
                .map(|item| nested(&item?, context))
                .collect::<Result<Vec<_>, _>>()?
                .join(", ")
        ),
        Val::Map(map) => {
            let entry = |(key, value)| {
                Ok(format!(
                    "{}:{}",
                    nested(&key, context)?,
                    nested(&value, context)?
                ))
            };
            let mut entries = map
                .iter()
                .map(|pair| pair.and_then(entry))
                .collect::<Result<Vec<_>, _>>()?;
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        _ => to_text(value)?,
    })
}
