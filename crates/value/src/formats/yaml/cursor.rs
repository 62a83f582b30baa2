//! A place in a YAML text, and the white space and punctuation around it.

/// A mistake in a YAML text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("yaml: line {line}: {problem}")]
pub struct YamlError {
    /// Counted from one.
    pub line: usize,
    /// What is wrong there.
    pub problem: String,
}

pub(super) type Result<T> = std::result::Result<T, YamlError>;

/// YAML 1.1 ends lines with more than a line feed.
pub(super) fn is_break(char: char) -> bool {
    matches!(char, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub(super) fn is_blank(char: char) -> bool {
    matches!(char, ' ' | '\t')
}

/// Whether the text is empty or starts with white space.
pub(super) fn starts_with_gap(text: &str) -> bool {
    text.chars()
        .next()
        .is_none_or(|char| is_blank(char) || is_break(char))
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    /// What has not been read.
    pub rest: &'a str,
    pub line: usize,
    /// In characters, counted from zero.
    pub column: isize,
    /// Whether a key or an item of a block may start here: at the start of a line, or after a `-` or `?`.
    pub is_fresh: bool,
    /// Whether it is inside brackets or braces.
    pub in_flow: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            line: 1,
            column: 0,
            is_fresh: true,
            in_flow: false,
        }
    }

    pub fn error(&self, problem: impl Into<String>) -> YamlError {
        YamlError {
            line: self.line,
            problem: problem.into(),
        }
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    /// Reads some bytes of the current line.
    pub fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        self.column += taken.chars().count() as isize;
        taken
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(
            self.rest
                .find(|char| !wanted(char))
                .unwrap_or(self.rest.len()),
        )
    }

    pub fn eat(&mut self, wanted: char) -> bool {
        self.rest.starts_with(wanted) && !self.take(wanted.len_utf8()).is_empty()
    }

    /// Reads the end of a line, and gives the character that stands for it in a scalar.
    pub fn line_break(&mut self) -> Option<char> {
        let char = self.peek().filter(|char| is_break(*char))?;
        self.rest = self
            .rest
            .strip_prefix("\r\n")
            .unwrap_or(&self.rest[char.len_utf8()..]);
        (self.line, self.column) = (self.line + 1, 0);
        Some(if char < '\u{2028}' { '\n' } else { char })
    }

    /// Passes white space and comments. A tab may not indent a block.
    pub fn skip(&mut self) {
        loop {
            let allows_tabs = self.in_flow || !self.is_fresh;
            self.take_while(|char| char == ' ' || (char == '\t' && allows_tabs));
            if self.rest.starts_with('#') {
                self.take_while(|char| !is_break(char));
            }
            if self.line_break().is_none() {
                return;
            }
            self.is_fresh = true;
        }
    }

    /// Whether this punctuation comes next, rather than a scalar that starts with it.
    pub fn at(&self, indicator: char) -> bool {
        let after = self.rest.strip_prefix(indicator);
        after.is_some_and(|after| starts_with_gap(after) || (self.in_flow && indicator != '-'))
    }

    /// Whether `---` or `...` starts this line.
    pub fn at_marker(&self) -> bool {
        self.column == 0
            && (self.rest.starts_with("---") || self.rest.starts_with("..."))
            && starts_with_gap(&self.rest[3..])
    }

    pub fn at_end_of_document(&self) -> bool {
        self.rest.is_empty()
            || self.at_marker()
            || (self.column == 0
                && (self.rest.starts_with("%YAML ") || self.rest.starts_with("%TAG ")))
    }

    /// Reads a `-`, `?` or `:` after which a block may start on the same line.
    pub fn open_block(&mut self) {
        self.take(1);
        self.is_fresh = true;
    }
}
