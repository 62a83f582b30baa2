//! A URL's query.

use pintle_value::Str;

/// The decoded parameters of a query, in order.
#[derive(Clone, Debug, Default)]
pub struct Query(Vec<(Str, Str)>);

impl Query {
    /// Decodes a query. As in Go, a pair with a semicolon or a malformed escape is dropped.
    pub fn parse(query: &str) -> Query {
        let pairs = query
            .split('&')
            .filter(|pair| !pair.contains(';') && has_whole_escapes(pair))
            .flat_map(|pair| form_urlencoded::parse(pair.as_bytes()));
        Query(
            pairs
                .map(|(name, value)| (name.as_ref().into(), value.as_ref().into()))
                .collect(),
        )
    }

    /// Every value of a parameter.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    /// The first value of a parameter.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// The first value of a parameter, or `""`.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or("")
    }

    /// A boolean parameter. Anything but `0` and `false` is true, even an empty value.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)
            .map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }
}

fn has_whole_escapes(text: &str) -> bool {
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    text.split('%')
        .skip(1)
        .all(|escaped| escaped.as_bytes().get(..2).is_some_and(is_hex))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_the_pairs_that_go_drops() {
        let query = Query::parse("a=%zz&a=%4&a=1;b=2&a=%41+b&a=%");
        assert!(query.all("a").eq(["A b"]));
        assert_eq!(query.get("b"), None);
    }
}
