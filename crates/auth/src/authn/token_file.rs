//! The CSV file of `--token-auth-file`.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord};
use pintle_net::ConfigError;
use pintle_request::User;
use pintle_value::Str;

pub(super) fn read(path: &Path) -> Result<Vec<(String, User)>, ConfigError> {
    let text = std::fs::read_to_string(path).map_err(|error| ConfigError::in_file(path, error))?;
    parse(&text).map_err(|problem| ConfigError::in_file(path, problem))
}

/// No error quotes the file, which holds secrets.
fn parse(text: &str) -> Result<Vec<(String, User)>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut tokens, mut record) = (Vec::new(), StringRecord::new());
    loop {
        let rest = text[reader.position().byte() as usize..].trim_start_matches(['\r', '\n']);
        let refuse = |problem: &str| {
            let line = 1 + text[..text.len() - rest.len()].matches('\n').count();
            format!("line {line}: {problem}")
        };
        if !reader
            .read_record(&mut record)
            .map_err(|_| refuse("it is not CSV"))?
        {
            return Ok(tokens);
        }
        if !is_spelt_so(&record, rest) {
            return Err(refuse("a quote is out of place, or is not closed"));
        }
        let (token, name, uid, groups) = match Vec::from_iter(&record)[..] {
            [blank] if blank.trim().is_empty() => continue,
            [token, name, uid] => (token, name, uid, ""),
            [token, name, uid, groups, ..] => (token, name, uid, groups),
            _ => {
                return Err(refuse(
                    "expected token,user,uid and optionally \"group,group\"",
                ));
            }
        };
        let user = User {
            name: name.into(),
            uid: uid.into(),
            groups: groups
                .split(',')
                .filter(|group| !group.is_empty())
                .map(Str::from)
                .collect(),
            ..User::default()
        };
        tokens.push((token.into(), user));
    }
}

/// The reader guesses at a stray quote, and a guess could put the next line's token into a group's
/// name. Go refuses one: each field is either quoted whole or has no quote.
fn is_spelt_so(record: &StringRecord, text: &str) -> bool {
    let after = |rest: &'_ str, field: &str| -> Option<usize> {
        let spelt = match rest.starts_with('"') {
            true => format!("\"{}\"", field.replace('"', "\"\"")),
            false => Some(field).filter(|field| !field.contains('"'))?.into(),
        };
        rest.starts_with(&spelt).then_some(spelt.len())
    };
    let mut fields = record.iter();
    fields
        .try_fold(text, |rest, field| {
            Some(rest.get(after(rest, field)? + 1..).unwrap_or_default())
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_files_from_any_editor() {
        for end in ["\n", "\r\n", "\r"] {
            let text =
                "\u{feff}one,ann,1\n\n \ntwo,\"b\"\"o\",2,\"red,blue\",\"a\nnote\"\nthree,cy,3,";
            let tokens = parse(&text.replace('\n', end)).unwrap();
            let shown: Vec<_> = tokens
                .iter()
                .map(|(token, user)| format!("{token} {} {:?}", user.name, user.groups))
                .collect();
            assert_eq!(
                shown,
                ["one ann []", r#"two b"o ["red", "blue"]"#, "three cy []"]
            );
        }
    }

    #[test]
    fn a_mistake_names_its_line_and_not_its_token() {
        for line in [
            "secret,ann",
            "secret,ann,1,\"red\nb,c,d",
            "secret,a\"n,1",
            "secret,ann,1,\"red\"s",
            "secret,ann,1, \"a,b\"",
        ] {
            let error = parse(&format!("a,b,c\r\n{line}")).unwrap_err();
            assert!(
                error.starts_with("line 2: ") && !error.contains("secret"),
                "{error}"
            );
        }
    }
}
