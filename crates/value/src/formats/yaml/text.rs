//! The text of plain, quoted and block scalars. `indent` is always the column of the block around the scalar.

use std::borrow::Cow;

use super::cursor::{Cursor, Result, is_blank, is_break, starts_with_gap};

/// The white space between two words of a scalar that folds its lines.
struct Gap<'a> {
    blanks: &'a str,
    breaks: String,
    has_shallow_tab: bool,
}

impl<'a> Gap<'a> {
    fn read(cursor: &mut Cursor<'a>, indent: isize) -> Self {
        let mut gap = Gap {
            blanks: cursor.take_while(is_blank),
            breaks: String::new(),
            has_shallow_tab: false,
        };
        while let Some(line_break) = cursor.line_break() {
            gap.breaks.push(line_break);
            cursor.take_while(|char| char == ' ');
            gap.has_shallow_tab |= cursor.rest.starts_with('\t') && cursor.column <= indent;
            cursor.take_while(is_blank);
        }
        gap
    }

    /// A single line feed reads as a space, and of several the first is dropped.
    fn folded(&self) -> &str {
        match self.breaks.as_str() {
            "" => self.blanks,
            "\n" => " ",
            breaks => breaks.strip_prefix('\n').unwrap_or(breaks),
        }
    }
}

pub(super) fn starts_plain(cursor: &Cursor<'_>) -> bool {
    match cursor.peek() {
        Some(indicator @ ('-' | '?' | ':')) => !cursor.at(indicator),
        first => {
            first.is_some_and(|first| !"\t,[]{}#&*!|>'\"%@`".contains(first)) && !cursor.at_marker()
        }
    }
}

fn plain_word<'a>(cursor: &mut Cursor<'a>) -> &'a str {
    let ends = |&(at, char): &(usize, char)| match char {
        ':' => starts_with_gap(&cursor.rest[at + 1..]),
        ',' | '?' | '[' | ']' | '{' | '}' => cursor.in_flow,
        _ => is_blank(char) || is_break(char),
    };
    let length = cursor
        .rest
        .char_indices()
        .find(ends)
        .map_or(cursor.rest.len(), |(at, _)| at);
    cursor.take(length)
}

pub(super) fn plain<'a>(cursor: &mut Cursor<'a>, indent: isize) -> Result<Cow<'a, str>> {
    let mut text = Cow::Borrowed(plain_word(cursor));
    loop {
        let gap = Gap::read(cursor, indent);
        if gap.has_shallow_tab {
            return Err(cursor.error("found a tab character that violates indentation"));
        }
        cursor.is_fresh = !gap.breaks.is_empty();
        let is_over = cursor.rest.starts_with('#')
            || cursor.at_marker()
            || (!cursor.in_flow && cursor.column <= indent);
        match if is_over { "" } else { plain_word(cursor) } {
            "" => return Ok(text),
            word => text.to_mut().extend([gap.folded(), word]),
        }
    }
}

pub(super) fn quoted(cursor: &mut Cursor<'_>, quote: char) -> Result<String> {
    let mut text = String::new();
    cursor.eat(quote);
    cursor.is_fresh = false;
    loop {
        if cursor.at_marker() {
            return Err(cursor.error("found unexpected document indicator"));
        }
        text += cursor.take_while(|char| {
            char != quote && (char, quote) != ('\\', '"') && !is_blank(char) && !is_break(char)
        });
        if cursor.rest.is_empty() {
            return Err(cursor.error("found unexpected end of stream"));
        } else if cursor.eat(quote) {
            if quote == '"' || !cursor.eat(quote) {
                return Ok(text);
            }
            text.push(quote);
        } else if !cursor.eat('\\') {
            text += Gap::read(cursor, -1).folded();
        } else if cursor.line_break().is_some() {
            text += &Gap::read(cursor, -1).breaks;
        } else {
            text.push(escaped(cursor)?);
        }
    }
}

fn escaped(cursor: &mut Cursor<'_>) -> Result<char> {
    let letter = cursor.peek().unwrap_or_default();
    cursor.eat(letter);
    let digits = match letter {
        ' ' | '\t' | '"' | '\'' | '\\' => return Ok(letter),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => {
            let meanings = "0abtnvfreN_LP"
                .chars()
                .zip("\0\x07\x08\t\n\x0b\x0c\r\x1b\u{85}\u{a0}\u{2028}\u{2029}".chars());
            let found = meanings.into_iter().find(|(name, _)| *name == letter);
            return found
                .map(|(_, meaning)| meaning)
                .ok_or_else(|| cursor.error("found unknown escape character"));
        }
    };
    let code = cursor
        .rest
        .get(..digits)
        .filter(|code| code.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let char = code.and_then(|code| char::from_u32(u32::from_str_radix(code, 16).ok()?));
    let char = char.ok_or_else(|| cursor.error("found invalid Unicode character escape code"))?;
    cursor.take(digits);
    Ok(char)
}

/// A scalar that starts with `|` or `>`.
pub(super) fn block(cursor: &mut Cursor<'_>, indent: isize) -> Result<String> {
    let folds = cursor.take(1) == ">";
    let header = cursor.take_while(|char| matches!(char, '+' | '-' | '1'..='9'));
    let step = header
        .bytes()
        .find(u8::is_ascii_digit)
        .map(|digit| isize::from(digit - b'0'));
    cursor.take_while(is_blank);
    if cursor.rest.starts_with('#') {
        cursor.take_while(|char| !is_break(char));
    }
    let is_well_formed =
        header.len() == usize::from(step.is_some()) + usize::from(header.contains(['+', '-']));
    if !is_well_formed || (cursor.line_break().is_none() && !cursor.rest.is_empty()) {
        return Err(cursor.error("did not find expected comment or line break"));
    }
    cursor.is_fresh = true;

    let stated = step.map(|step| indent.max(0) + step);
    let (mut empty, widest) = empty_lines(cursor, stated)?;
    let margin = stated.unwrap_or(widest.max(indent + 1).max(1));
    // The end of the last line, which the text may not have had.
    let (mut text, mut ending, mut was_indented) = (String::new(), None, false);
    while cursor.column == margin && !cursor.rest.is_empty() {
        let is_indented = cursor.rest.starts_with(is_blank);
        match ending {
            Some('\n') if folds && !is_indented && !was_indented => {
                text.extend(empty.is_empty().then_some(' '))
            }
            _ => text.extend(ending),
        }
        text.extend([&empty, cursor.take_while(|char| !is_break(char))]);
        (ending, was_indented) = (cursor.line_break(), is_indented);
        empty = empty_lines(cursor, Some(margin))?.0;
    }
    text.extend(ending.filter(|_| !header.contains('-')));
    text.extend(header.contains('+').then_some(empty));
    Ok(text)
}

/// Reads empty lines and the margin of the next. Gives their ends, and the greatest indentation among them all.
fn empty_lines(cursor: &mut Cursor<'_>, margin: Option<isize>) -> Result<(String, isize)> {
    let (mut breaks, mut widest, margin) = (String::new(), 0, margin.unwrap_or(isize::MAX));
    loop {
        while cursor.column < margin && cursor.eat(' ') {}
        widest = widest.max(cursor.column);
        if cursor.column < margin && cursor.rest.starts_with('\t') {
            return Err(
                cursor.error("found a tab character where an indentation space is expected")
            );
        }
        match cursor.line_break() {
            Some(line_break) => breaks.push(line_break),
            None => return Ok((breaks, widest)),
        }
    }
}
