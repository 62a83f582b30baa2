//! Splits an expression into tokens.

use super::{Fault, Literal};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    /// An integer without its sign, which decides whether it is in range.
    Magnitude(u64),
    Literal(Literal),
    Symbol(&'static str),
    End,
}

/// Longer symbols come first, so that `<=` is not read as `<`.
const SYMBOLS: &[&str] = &[
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",",
    "(", ")", "[", "]", "{", "}",
];

pub(super) struct Lexer<'a> {
    length: usize,
    rest: &'a str,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Self {
        Self {
            length: source.len(),
            rest: source,
        }
    }

    /// The next token and the byte at which it starts.
    pub fn next_token(&mut self) -> Result<(Token<'a>, usize), Fault> {
        self.skip_blanks();
        let offset = self.length - self.rest.len();
        let token = self
            .token()
            .map_err(|problem| Fault::at(offset, format!("Syntax error: {problem}")))?;
        Ok((token, offset))
    }

    fn skip_blanks(&mut self) {
        loop {
            self.take_while(|c| matches!(c, ' ' | '\t' | '\r' | '\n' | '\x0c'));
            if !self.eat("//") {
                return;
            }
            self.take_while(|c| c != '\n');
        }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn take_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let first = chars.next();
        self.rest = chars.as_str();
        first
    }

    fn token(&mut self) -> Result<Token<'a>, String> {
        match self.rest.as_bytes() {
            [] => Ok(Token::End),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            [b'"' | b'\'', ..] => self.quoted(false, false),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => self.word(),
            _ => match SYMBOLS.iter().find(|symbol| self.eat(symbol)) {
                Some(symbol) => Ok(Token::Symbol(symbol)),
                None => Err(format!(
                    "unexpected character {:?}",
                    self.take_char().unwrap_or_default()
                )),
            },
        }
    }

    fn word(&mut self) -> Result<Token<'a>, String> {
        let word = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        let before_quote = self.rest.starts_with(['"', '\'']);
        Ok(match word {
            "r" | "R" if before_quote => self.quoted(true, false)?,
            "b" | "B" if before_quote => self.quoted(false, true)?,
            "br" | "bR" | "Br" | "BR" if before_quote => self.quoted(true, true)?,
            "true" | "false" => Token::Literal(Literal::Bool(word == "true")),
            "null" => Token::Literal(Literal::Null),
            "in" => Token::Symbol("in"),
            _ => Token::Name(word),
        })
    }

    fn number(&mut self) -> Result<Token<'a>, String> {
        if self.eat("0x") {
            let digits = self.take_while(|c| c.is_ascii_hexdigit());
            return self.integer(digits, 16);
        }
        let start = self.rest;
        let digits = self.take_while(|c| c.is_ascii_digit());
        if matches!(self.rest.as_bytes(), [b'.', b'0'..=b'9', ..]) {
            self.take_char();
            self.take_while(|c| c.is_ascii_digit());
        }
        if matches!(
            self.rest.as_bytes(),
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..]
        ) {
            self.take_char();
            self.take_char();
            self.take_while(|c| c.is_ascii_digit());
        }
        let (text, _) = start.split_at(start.len() - self.rest.len());
        if text.len() == digits.len() {
            return self.integer(digits, 10);
        }
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Token::Literal(Literal::Double(number))),
            _ => Err("the number is out of range".into()),
        }
    }

    fn integer(&mut self, digits: &str, radix: u32) -> Result<Token<'a>, String> {
        let magnitude = u64::from_str_radix(digits, radix).map_err(|_| "invalid integer")?;
        let unsigned = self.eat("u") || self.eat("U");
        Ok(if unsigned {
            Token::Literal(Literal::Uint(magnitude))
        } else {
            Token::Magnitude(magnitude)
        })
    }

    fn quoted(&mut self, raw: bool, bytes: bool) -> Result<Token<'a>, String> {
        let quote = ["'''", "\"\"\"", "'", "\""]
            .into_iter()
            .find(|quote| self.eat(quote))
            .unwrap_or("'");
        let mut content = Vec::new();
        while !self.eat(quote) {
            let character = match self.take_char() {
                None => return Err("the string is not closed".into()),
                Some('\n' | '\r') if quote.len() == 1 => {
                    return Err("the string is not closed on its line".into());
                }
                Some('\r') => {
                    self.eat("\n");
                    '\n'
                }
                Some('\\') if !raw => match self.escape().ok_or("invalid escape sequence")? {
                    Escape::Byte(byte) if bytes => {
                        content.push(byte);
                        continue;
                    }
                    Escape::Byte(byte) => char::from(byte),
                    Escape::CodePoint(_) if bytes => {
                        return Err("bytes cannot hold a Unicode escape".into());
                    }
                    Escape::CodePoint(character) => character,
                },
                Some(character) => character,
            };
            content.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        Ok(Token::Literal(if bytes {
            Literal::Bytes(content)
        } else {
            Literal::String(String::from_utf8_lossy(&content).into_owned())
        }))
    }

    fn escape(&mut self) -> Option<Escape> {
        let byte = match self.take_char()? {
            'a' => 0x07,
            'b' => 0x08,
            'f' => 0x0c,
            'n' => 0x0a,
            'r' => 0x0d,
            't' => 0x09,
            'v' => 0x0b,
            same @ ('\\' | '\'' | '"' | '`' | '?') => u32::from(same),
            'x' | 'X' => self.digits(2, 16)?,
            first @ '0'..='3' => first.to_digit(8)? * 64 + self.digits(2, 8)?,
            'u' => return char::from_u32(self.digits(4, 16)?).map(Escape::CodePoint),
            'U' => return char::from_u32(self.digits(8, 16)?).map(Escape::CodePoint),
            _ => return None,
        };
        u8::try_from(byte).ok().map(Escape::Byte)
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        (0..count).try_fold(0, |sum, _| {
            Some(sum * radix + self.take_char()?.to_digit(radix)?)
        })
    }
}

enum Escape {
    Byte(u8),
    CodePoint(char),
}
