//! The little that selectors need of an object, packed into one allocation.

/// An object's labels and the values of its collection's selectable fields, by position.
///
/// The layout is the byte length of the labels, the labels as alternating keys and values, then the
/// fields. Every string follows its length as a varint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selectable(Box<[u8]>);

impl Selectable {
    /// Packs labels and field values.
    pub fn new<'a>(
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
        fields: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let mut packed = Vec::with_capacity(256);
        packed.extend([0; 4]);
        for (key, value) in labels {
            push(&mut packed, key);
            push(&mut packed, value);
        }
        let label_bytes = (packed.len() - 4) as u32;
        packed[..4].copy_from_slice(&label_bytes.to_le_bytes());
        for field in fields {
            push(&mut packed, field.as_ref());
        }
        Self(packed.as_slice().into())
    }

    pub(crate) fn packed(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn from_packed(packed: Vec<u8>) -> Self {
        Self(packed.into())
    }

    /// The value of one label.
    pub fn label(&self, key: &str) -> Option<&str> {
        let (_, value) = self.labels().find(|(found, _)| *found == key.as_bytes())?;
        str::from_utf8(value).ok()
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut strings = self.halves().0;
        std::iter::from_fn(move || Some((strings.next()?, strings.next()?)))
    }

    /// The value of the selectable field at `position`; empty if there is none.
    pub fn field(&self, position: usize) -> &str {
        let value = self.halves().1.nth(position);
        value
            .and_then(|bytes| str::from_utf8(bytes).ok())
            .unwrap_or_default()
    }

    fn halves(&self) -> (Strings<'_>, Strings<'_>) {
        let split = self
            .0
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
        let (labels, fields) = split.unwrap_or_default();
        (Strings(labels), Strings(fields))
    }
}

fn push(packed: &mut Vec<u8>, text: &str) {
    let mut length = text.len();
    while length >= 0x80 {
        packed.push(length as u8 | 0x80);
        length >>= 7;
    }
    packed.push(length as u8);
    packed.extend_from_slice(text.as_bytes());
}

struct Strings<'a>(&'a [u8]);

impl<'a> Iterator for Strings<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (mut length, mut shift) = (0, 0);
        loop {
            let (&byte, rest) = self.0.split_first()?;
            self.0 = rest;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
            shift += 7;
        }
        let (text, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_was_packed() {
        let long = "é".repeat(20_000);
        let selectable = Selectable::new(
            [("app", "tier"), ("tier", ""), ("long", &long)],
            ["", &long, "node"],
        );
        assert_eq!(selectable.label("app"), Some("tier"));
        assert_eq!(selectable.label("tier"), Some(""));
        assert_eq!(selectable.label("long"), Some(long.as_str()));
        assert_eq!(selectable.label("node"), None);
        assert_eq!(
            [0, 1, 2, 3].map(|n| selectable.field(n)),
            ["", &long, "node", ""]
        );
        assert_eq!(Selectable::default().label("app"), None);
    }
}
