//! Regular expressions in Go's syntax, run by the `regex` crate.
//!
//! The two syntaxes look alike and differ in detail: Go's `\d`, `\s`, `\w` and `\b` are ASCII, it
//! has `\Q..\E` and octal escapes, a stray `{` is a literal, and classes neither nest nor intersect.

use std::fmt::Write;

pub use regex::Regex;
use regex::RegexBuilder;

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_PROGRAM_BYTES: usize = 10 << 20;
const MAX_NESTING: usize = 100;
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

const TOO_LARGE: RegexError = RegexError("expression too large");
const BAD_ESCAPE: RegexError = RegexError("invalid escape sequence");
const BAD_RANGE: RegexError = RegexError("invalid character class range");
const BAD_GROUP: RegexError = RegexError("invalid or unsupported Perl syntax");

/// Compiles a pattern written in Go's syntax. Groups keep their numbers, but not their names.
pub fn compile(pattern: &str) -> Result<Regex> {
    let mut builder = RegexBuilder::new(&translate(pattern)?);
    builder
        .size_limit(MAX_PROGRAM_BYTES)
        .nest_limit(5 * MAX_NESTING as u32);
    builder.build().map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => TOO_LARGE,
        // The translation is well formed, so only the name of a Unicode class can be at fault.
        _ => BAD_RANGE,
    })
}

/// Rewrites a pattern in the syntax of the `regex` crate.
pub fn translate(pattern: &str) -> Result<String> {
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
    Char(char),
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
            Escape::Char(char) => self.literal(char),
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
                class(&format!("\\{kind}{{{name}}}"))
            }
            'x' => code_point(self.argument(2).ok_or(BAD_ESCAPE)?, 16)?,
            'a' => Escape::Char('\x07'),
            'f' => Escape::Char('\x0c'),
            'n' => Escape::Char('\n'),
            'r' => Escape::Char('\r'),
            't' => Escape::Char('\t'),
            'v' => Escape::Char('\x0b'),
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Escape::Char(letter),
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
                self.literal(low);
                if !self.rest.starts_with("-]") && self.skip("-") {
                    self.out.push('-');
                    match self.class_member()? {
                        Escape::Char(high) if high >= low => self.literal(high),
                        _ => return Err(BAD_RANGE),
                    }
                }
            }
        }
        Ok(())
    }

    fn class_member(&mut self) -> Result<Escape> {
        match self.next().ok_or(RegexError("missing closing ]"))? {
            '\\' => self.escape(),
            char => Ok(Escape::Char(char)),
        }
    }
}

fn code_point(digits: &str, radix: u32) -> Result<Escape> {
    let code = u32::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'));
    code.and_then(char::from_u32)
        .map(Escape::Char)
        .ok_or(BAD_ESCAPE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_go() {
        for (pattern, matching, other) in [
            (r"^\w{1,253}$", "a_1", "é"),
            (r"^\d\s$", "1 ", "١ "),
            (r"^\Qa.b\E+$", "a.bb", "axb"),
            ("^a{,3}$", "a{,3}", "aa"),
            ("^[[a]$", "[", "b"),
            (r"^[\w-.]+$", "a-.", ","),
            ("^[a&&b]$", "&", "c"),
            ("^[]a]$", "]", "b"),
            (r"^\101\x42\x{43}\<$", "ABC<", "ABC"),
            (r"(?ii)^(?P<n>a)(?<n>b)$", "AB", "a"),
            (r"^\p{^Greek}\PL$", "a1", "α1"),
            (r"^[[:alpha:]\D]$", "-", "1"),
            (r"a\b", "aé", "ab"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(
                regex.is_match(matching) && !regex.is_match(other),
                "{pattern}"
            );
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for pattern in [
            "(",
            ")",
            "[a",
            "*",
            "a**",
            "a{1001}",
            "(a{100}){100}",
            "a{2,1}",
            r"\1",
            r"\Z",
            "(?=a)",
            "(?x)a",
            "[z-a]",
            r"\p{No_Such}",
            "\\",
        ] {
            assert!(compile(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn every_translation_compiles() {
        let pieces = [
            "a", "é", "(", ")", "(?i)", "(?:", "[", "]", "^", "$", "-", "*", "?", "{2}", "{", "|",
            r"\d", r"\B", r"\", "&", "~", r"\Q", ":", " ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1500 {
            let pattern: String = (0..random.usize(1..7))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            assert_eq!(
                translate(&pattern).is_ok(),
                compile(&pattern).is_ok(),
                "{pattern}"
            );
        }
    }
}
