//! The lists of completion indexes in a Job, such as `1,3-5,7`.

/// How many indexes a list names. They must rise and stay below `completions`.
pub(crate) fn count(list: &str, completions: i64) -> Result<i64, String> {
    let (mut total, mut last) = (0, -1);
    for interval in list.split(',').filter(|_| !list.is_empty()) {
        let mut bounds = interval
            .splitn(2, '-')
            .map(|bound| match bound.parse::<i64>() {
                Err(_) => Err(format!(
                    "{interval:?} is neither an index nor a range of indexes"
                )),
                Ok(index) if index >= completions => {
                    Err(format!("the index {index} must be less than completions"))
                }
                Ok(index) if index <= last => {
                    Err(format!("the indexes must rise, but {index} follows {last}"))
                }
                Ok(index) => {
                    last = index;
                    Ok(index)
                }
            });
        let first = bounds.next().transpose()?.unwrap_or(0);
        total += bounds.next().transpose()?.unwrap_or(first) - first + 1;
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists() {
        for (list, expected) in [
            ("", Some(0)),
            ("1,3-5,7", Some(5)),
            ("8", None),
            ("2-2", None),
            ("1-3,2", None),
            ("1-2-3", None),
            ("1,", None),
        ] {
            assert_eq!(super::count(list, 8).ok(), expected, "{list}");
        }
    }
}
