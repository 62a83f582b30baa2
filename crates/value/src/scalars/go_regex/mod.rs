//! Regular expressions in Go's syntax, run by the engine of the `regex` crate.

mod alphabet;
mod translate;

use std::borrow::Cow;

use regex_automata::meta;

use self::alphabet::Alphabet;
pub use self::translate::RegexError;
use self::translate::{BAD_RANGE, MAX_NESTING, TOO_LARGE, translate};

const MAX_PROGRAM_BYTES: usize = 10 << 20;

/// A compiled pattern.
#[derive(Clone, Debug)]
pub struct Regex {
    engine: meta::Regex,
    /// What the engine reads in place of a text's own characters.
    alphabet: Option<Alphabet>,
}

/// Compiles a pattern written in Go's syntax.
pub fn compile(pattern: &str) -> Result<Regex, RegexError> {
    let translated = translate(pattern)?;
    let mut parser = regex_syntax::ParserBuilder::new()
        .nest_limit(5 * MAX_NESTING as u32)
        .build();
    // The translation is well formed, so only the name of a Unicode class can be at fault.
    let mut hir = parser.parse(&translated).map_err(|_| BAD_RANGE)?;
    let has_large_classes = translated.contains(r"\p") || translated.contains(r"\P");
    let alphabet = has_large_classes.then(|| Alphabet::of(&hir)).flatten();
    if let Some(alphabet) = &alphabet {
        hir = alphabet.respell(&hir);
    }
    let config = meta::Config::new().nfa_size_limit(Some(MAX_PROGRAM_BYTES));
    let engine = meta::Builder::new()
        .configure(config)
        .build_from_hir(&hir)
        .map_err(|_| TOO_LARGE)?;
    Ok(Regex { engine, alphabet })
}

impl Regex {
    fn respelt<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.alphabet.as_ref().filter(|_| !text.is_ascii()) {
            Some(alphabet) => text.chars().map(|char| alphabet.stand_in(char)).collect(),
            None => text.into(),
        }
    }

    /// Whether the pattern matches anywhere in the text.
    pub fn is_match(&self, text: &str) -> bool {
        self.engine.is_match(&*self.respelt(text))
    }

    /// The matches that do not overlap, from the left.
    pub fn matches<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let respelt = self.respelt(text);
        // Both texts have as many characters, so positions in one can be carried over to the other.
        let (mut passed, mut own) = (0, 0);
        let (mut from, mut last_end) = (0, None);
        std::iter::from_fn(move || {
            loop {
                let input = regex_automata::Input::new(&*respelt)
                    .range(Some(from).filter(|from| *from <= respelt.len())?..);
                let found = self.engine.find(input)?;
                from = found.end() + usize::from(found.is_empty());
                // As in Go, an empty match right after another does not count.
                if last_end.replace(found.end()) == Some(found.end()) {
                    continue;
                }
                let [start, end] = [found.start(), found.end()].map(|position| {
                    let characters = respelt[std::mem::replace(&mut passed, position)..position]
                        .chars()
                        .count();
                    own += text[own..]
                        .chars()
                        .take(characters)
                        .map(char::len_utf8)
                        .sum::<usize>();
                    own
                });
                return Some(&text[start..end]);
            }
        })
    }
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
            (r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]{0,256}$", "Größe ٣", "a€"),
            (r"(?i)^(é\p{Lu}|.€){1,1000}$", "Éω\u{80}€", "éé€"),
            (r"^[^\x{d800}-\x{dfff}]\x{d800}?\P{Cs}$", "é😀", "é"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(
                regex.is_match(matching) && !regex.is_match(other),
                "{pattern}"
            );
        }
    }

    #[test]
    fn matches_are_parts_of_the_text_itself() {
        let found = |pattern, text| {
            compile(pattern)
                .unwrap()
                .matches(text)
                .collect::<Vec<&str>>()
        };
        assert_eq!(found(r"\pL+", "日本 €é1😀ж"), ["日本", "é", "ж"]);
        assert_eq!(found("a*", "baaé"), ["", "aa", ""]);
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
