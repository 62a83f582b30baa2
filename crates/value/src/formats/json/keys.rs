//! The keys of a JSON text in the order in which they were written.

/// The path of each key, such as `spec.ports[0].name`, once for each time that it occurs. The text must be valid.
pub fn key_paths(text: &[u8]) -> Vec<String> {
    /// An open array or object: where its path ends, and for an array the position reached.
    struct Open(usize, Option<usize>);

    let (mut paths, mut path, mut open) = (Vec::new(), String::new(), Vec::<Open>::new());
    let (mut at, mut expects_key) = (0, false);
    while let Some(&byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                while text.get(at).is_some_and(|byte| *byte != b'"') {
                    at += if text[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
                if std::mem::take(&mut expects_key) {
                    let key = super::read::parse(text.get(start..at).unwrap_or_default())
                        .unwrap_or_default();
                    path.extend([if path.is_empty() { "" } else { "." }, key.text()]);
                    paths.push(path.clone());
                }
                continue;
            }
            b'{' => open.push(Open(path.len(), None)),
            b'[' => open.push(Open(path.len(), Some(0))),
            b'}' | b']' => {
                expects_key = false;
                open.pop();
                continue;
            }
            b',' => {}
            _ => continue,
        }
        if let Some(Open(length, position)) = open.last_mut() {
            path.truncate(*length);
            expects_key = position.is_none();
            if let Some(position) = position {
                path += &format!("[{position}]");
                *position += 1;
            }
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_come_as_written() {
        let paths = super::key_paths(br#"{"b": [{}, {"c\"": "d,"}, "x"], "a": {"e": 1}, "b": 2}"#);
        assert_eq!(paths, ["b", "b[1].c\"", "a", "a.e", "b"]);
    }
}
