//! From Go's syntax to that of the `regex` crate.
//!
//! The two syntaxes look alike and differ in detail: Go's `\d`, `\s`, `\w` and `\b` are ASCII, it
//! has `\Q..\E` and octal escapes, a stray `{` is a literal, and classes neither nest nor intersect.

use std::fmt::Write;

/// A class without members.
const NOTHING: &str = r"[^\x00-\x{10ffff}]";
const MAX_PATTERN_BYTES: usize = 64 << 10;
pub(super) const MAX_NESTING: usize = 100;
/// Go's bound on a repetition count, and on the product of nested counts.
const MAX_REPEAT: u32 = 1000;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

/// Why a pattern was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("error parsing regexp: {0}")]
pub struct RegexError(&'static str);

type Result<T> = std::result::Result<T, RegexError>;

pub(super) const TOO_LARGE: RegexError = RegexError("expression too large");
const BAD_ESCAPE: RegexError = RegexError("invalid escape sequence");
pub(super) const BAD_RANGE: RegexError = RegexError("invalid character class range");
const BAD_GROUP: RegexError = RegexError("invalid or unsupported Perl syntax");

/// Rewrites a pattern in the syntax of the `regex` crate.
pub(super) fn translate(pattern: &str) -> Result<String> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(TOO_LARGE);
    }
    let mut translator = Translator {
        rest: pattern,
        out: String::new(),
        last: Last::Nothing,
        copies: 1,
        outer: Vec::new(),
    };
    while let Some(next) = translator.next() {
        translator.step(next)?;
    }
    if translator.outer.is_empty() {
        Ok(translator.out)
    } else {
        Err(RegexError("missing closing )"))
    }
}

/// What a repetition operator would apply to.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    Repetition,
    /// With the greatest product of counts inside it.
    Atom(u32),
}

enum Escape {
    /// A code point, which in Go may be a surrogate that no text has.
    Char(u32),
    Class(String),
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    last: Last,
    /// The greatest product of counts in the open group.
    copies: u32,
    /// The same, for each group around it.
    outer: Vec<u32>,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .inspect(|rest| self.rest = rest)
            .is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (inside, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(inside)
    }

    fn emit(&mut self, text: &str, last: Last) {
        self.out.push_str(text);
        self.last = last;
    }

    fn literal(&mut self, char: char) {
        if char.is_ascii_alphanumeric() {
            self.out.push(char);
        } else {
            let _ = write!(self.out, "\\x{{{:x}}}", u32::from(char));
        }
        self.last = Last::Atom(1);
    }

    fn step(&mut self, next: char) -> Result<()> {
        let mut buffer = [0; 4];
        let text = next.encode_utf8(&mut buffer);
        match next {
            '.' | '^' | '$' => self.emit(text, Last::Atom(1)),
            '|' => self.emit(text, Last::Nothing),
            '*' | '+' | '?' => self.repeat(text, 1)?,
            '{' => self.counted()?,
            '(' => self.open()?,
            ')' => {
                let outer = self.outer.pop().ok_or(RegexError("unexpected )"))?;
                self.emit(text, Last::Atom(self.copies));
                self.copies = self.copies.max(outer);
            }
            '[' => self.class()?,
            '\\' => self.backslash()?,
            _ => self.literal(next),
        }
        Ok(())
    }

    fn repeat(&mut self, operator: &str, count: u32) -> Result<()> {
        let copies = match self.last {
            Last::Nothing => return Err(RegexError("missing argument to repetition operator")),
            Last::Repetition => return Err(RegexError("invalid nested repetition operator")),
            Last::Atom(copies) => copies.saturating_mul(count),
        };
        if copies > MAX_REPEAT {
            return Err(RegexError("invalid repeat count"));
        }
        self.copies = self.copies.max(copies);
        self.emit(operator, Last::Repetition);
        if self.skip("?") {
            self.out.push('?');
        }
        Ok(())
    }

    fn counted(&mut self) -> Result<()> {
        fn number(text: &str) -> Option<u32> {
            let plain =
                text == "0" || !(text.is_empty() || text.starts_with('0') || text.contains(','));
            plain.then(|| text.parse().unwrap_or(u32::MAX))
        }
        let length = self
            .rest
            .bytes()
            .take_while(|byte| byte.is_ascii_digit() || *byte == b',')
            .count();
        let (inside, rest) = self.rest.split_at(length);
        let (min, max) = inside.split_once(',').unwrap_or((inside, ""));
        let (Some(min), Some(max), Some(rest)) = (
            number(min),
            number(if max.is_empty() { min } else { max }),
            rest.strip_prefix('}'),
        ) else {
            self.literal('{');
            return Ok(());
        };
        self.rest = rest;
        self.repeat(
            &format!("{{{inside}}}"),
            if min > max { u32::MAX } else { max },
        )
    }

    fn open(&mut self) -> Result<()> {
        if self.skip("?P<") || self.skip("?<") {
            let is_name = |name: &&str| {
                !name.is_empty()
                    && name
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            self.until(">")
                .filter(is_name)
                .ok_or(RegexError("invalid named capture"))?;
            self.emit("(", Last::Nothing);
        } else if self.skip("?") {
            let flags = self.flags()?;
            if self.skip(")") {
                self.emit(
                    &if flags.is_empty() {
                        flags
                    } else {
                        format!("(?{flags})")
                    },
                    Last::Nothing,
                );
                return Ok(());
            }
            self.skip(":").then_some(()).ok_or(BAD_GROUP)?;
            self.emit(&format!("(?{flags}:"), Last::Nothing);
        } else {
            self.emit("(", Last::Nothing);
        }
        self.outer.push(std::mem::replace(&mut self.copies, 1));
        if self.outer.len() > MAX_NESTING {
            Err(RegexError("expression nests too deeply"))
        } else {
            Ok(())
        }
    }

    /// Go lets a flag appear twice, which `regex` does not.
    fn flags(&mut self) -> Result<String> {
        let (text, rest) = self.rest.split_at(
            self.rest
                .bytes()
                .take_while(|byte| b"imsU-".contains(byte))
                .count(),
        );
        self.rest = rest;
        let (on, off) = text.split_once('-').unwrap_or((text, ""));
        if text.ends_with('-') || off.contains('-') {
            return Err(BAD_GROUP);
        }
        let mut flags: String = "imsU"
            .chars()
            .filter(|flag| on.contains(*flag) && !off.contains(*flag))
            .collect();
        flags.extend(
            "-imsU"
                .chars()
                .filter(|flag| off.contains(*flag) || (*flag == '-' && !off.is_empty())),
        );
        Ok(flags)
    }

    fn backslash(&mut self) -> Result<()> {
        for (name, assertion) in [
            ("A", r"\A"),
            ("z", r"\z"),
            ("b", r"(?-u:\b)"),
            ("B", r"(?-u:\B)"),
        ] {
            if self.skip(name) {
                self.emit(assertion, Last::Atom(1));
                return Ok(());
            }
        }
        if self.skip("Q") {
            let quoted = self
                .until(r"\E")
                .unwrap_or_else(|| std::mem::take(&mut self.rest));
            quoted.chars().for_each(|char| self.literal(char));
            return Ok(());
        }
        match self.escape()? {
            Escape::Char(code) => match char::from_u32(code) {
                Some(char) => self.literal(char),
                None => self.emit(NOTHING, Last::Atom(1)),
            },
            Escape::Class(class) => self.emit(&class, Last::Atom(1)),
        }
        Ok(())
    }

    fn escape(&mut self) -> Result<Escape> {
        let octal = self
            .rest
            .bytes()
            .take(3)
            .take_while(|byte| (b'0'..=b'7').contains(byte))
            .count();
        // A lone digit other than zero would be a backreference.
        if octal > 1 || self.rest.starts_with('0') {
            let (digits, rest) = self.rest.split_at(octal);
            self.rest = rest;
            return code_point(digits, 8);
        }
        let letter = self
            .next()
            .ok_or(RegexError("trailing backslash at end of expression"))?;
        let class = |members: &str| {
            Escape::Class(format!(
                "[{}{members}]",
                if letter.is_ascii_uppercase() { "^" } else { "" }
            ))
        };
        Ok(match letter {
            'd' | 'D' => class("0-9"),
            's' | 'S' => class(r"\t\n\f\r "),
            'w' | 'W' => class("0-9A-Za-z_"),
            'p' | 'P' => {
                let name = self.argument(1).ok_or(BAD_RANGE)?;
                let (kind, name) = name
                    .strip_prefix('^')
                    .map_or(('p', name), |name| ('P', name));
                name.bytes()
                    .all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
                    .then_some(())
                    .ok_or(BAD_RANGE)?;
                match (kind, name) {
                    ('p', "Cs") => class(NOTHING),
                    (_, "Cs") => class(r"\x00-\x{10ffff}"),
                    _ => class(&format!("\\{kind}{{{name}}}")),
                }
            }
            'x' => code_point(self.argument(2).ok_or(BAD_ESCAPE)?, 16)?,
            'a' => Escape::Char('\x07'.into()),
            'f' => Escape::Char('\x0c'.into()),
            'n' => Escape::Char('\n'.into()),
            'r' => Escape::Char('\r'.into()),
            't' => Escape::Char('\t'.into()),
            'v' => Escape::Char('\x0b'.into()),
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => {
                Escape::Char(letter.into())
            }
            _ => return Err(BAD_ESCAPE),
        })
    }

    /// What follows `\p` or `\x`: text in braces, or `width` bytes.
    fn argument(&mut self, width: usize) -> Option<&'a str> {
        if self.skip("{") {
            return self.until("}");
        }
        let (argument, rest) = self.rest.split_at_checked(width)?;
        self.rest = rest;
        Some(argument)
    }

    fn class(&mut self) -> Result<()> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        // A bracket that comes first is a member.
        self.class_item()?;
        while !self.skip("]") {
            self.class_item()?;
        }
        self.emit("]", Last::Atom(1));
        Ok(())
    }

    fn class_item(&mut self) -> Result<()> {
        if let Some((name, rest)) = self
            .rest
            .strip_prefix("[:")
            .and_then(|rest| rest.split_once(":]"))
        {
            POSIX_CLASSES
                .contains(&name.strip_prefix('^').unwrap_or(name))
                .then_some(())
                .ok_or(BAD_RANGE)?;
            self.rest = rest;
            self.out.extend(["[:", name, ":]"]);
            return Ok(());
        }
        match self.class_member()? {
            Escape::Class(class) => self.out.push_str(&class),
            Escape::Char(low) => {
                let mut high = low;
                if !self.rest.starts_with("-]") && self.skip("-") {
                    high = match self.class_member()? {
                        Escape::Char(high) if high >= low => high,
                        _ => return Err(BAD_RANGE),
                    };
                }
                let past_surrogates = |code, bound| char::from_u32(code).unwrap_or(bound);
                let (low, high) = (
                    past_surrogates(low, '\u{e000}'),
                    past_surrogates(high, '\u{d7ff}'),
                );
                if low > high {
                    self.out.push_str(NOTHING);
                } else {
                    self.literal(low);
                    self.out.push('-');
                    self.literal(high);
                }
            }
        }
        Ok(())
    }

    fn class_member(&mut self) -> Result<Escape> {
        match self.next().ok_or(RegexError("missing closing ]"))? {
            '\\' => self.escape(),
            char => Ok(Escape::Char(char.into())),
        }
    }
}

fn code_point(digits: &str, radix: u32) -> Result<Escape> {
    let code = u32::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'));
    code.filter(|code| *code <= u32::from(char::MAX))
        .map(Escape::Char)
        .ok_or(BAD_ESCAPE)
}
