//! The CSV file of `--token-auth-file`.

use std::path::Path;

use pintle_net::ConfigError;
use pintle_request::User;
use pintle_value::Str;

pub(super) fn read(path: &Path) -> Result<Vec<(String, User)>, ConfigError> {
    let text = std::fs::read_to_string(path).map_err(|error| ConfigError::in_file(path, error))?;
    parse(&text).map_err(|problem| ConfigError::in_file(path, problem))
}

fn parse(text: &str) -> Result<Vec<(String, User)>, String> {
    let mut tokens = Vec::new();
    for (number, line) in (1..)
        .zip(text.trim_start_matches('\u{feff}').lines())
        .filter(|(_, line)| !line.trim().is_empty())
    {
        let columns = columns(line).ok_or(format!("line {number}: a quote is not closed"))?;
        let [token, name, uid, rest @ ..] = &columns[..] else {
            return Err(format!(
                "line {number}: expected token,user,uid and optionally \"group,group\""
            ));
        };
        let groups = rest
            .first()
            .into_iter()
            .flat_map(|groups| groups.split(','))
            .filter(|group| !group.is_empty());
        let user = User {
            name: name.into(),
            uid: uid.into(),
            groups: groups.map(Str::from).collect(),
            ..User::default()
        };
        tokens.push((token.clone(), user));
    }
    Ok(tokens)
}

fn columns(line: &str) -> Option<Vec<String>> {
    let mut columns = Vec::new();
    let mut column = String::new();
    let mut is_quoted = false;
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => column.push('"'),
            '"' => is_quoted = !is_quoted,
            ',' if !is_quoted => columns.push(std::mem::take(&mut column)),
            _ => column.push(character),
        }
    }
    columns.push(column);
    (!is_quoted).then_some(columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_files_from_any_editor() {
        let tokens = parse("\u{feff}one,ann,1\r\n\r\ntwo,\"b\"\"o\",2,\"red,blue\"\r\n").unwrap();
        let shown: Vec<_> = tokens
            .iter()
            .map(|(token, user)| format!("{token} {} {:?}", user.name, user.groups))
            .collect();
        assert_eq!(shown, ["one ann []", r#"two b"o ["red", "blue"]"#]);
    }

    #[test]
    fn a_mistake_names_its_line_and_not_its_token() {
        for text in ["\nsecret,ann", "\nsecret,ann,1,\"red"] {
            let error = parse(text).unwrap_err();
            assert!(
                error.starts_with("line 2: ") && !error.contains("secret"),
                "{error}"
            );
        }
    }
}
