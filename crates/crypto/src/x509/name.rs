//! Distinguished names.

use crate::asn1::{self, Element, Elements, OID, SEQUENCE, SET};

const COMMON_NAME: &[u8] = b"\x55\x04\x03";
const ORGANIZATION: &[u8] = b"\x55\x04\x0a";
/// 1.3.6.1.4.1.57683.2, under Kubernetes' own number.
const USER_UID: &[u8] = b"\x2b\x06\x01\x04\x01\x83\xc2\x53\x02";
/// The attributes under 2.5.4 that Go has fields for, beside the common name: serial number,
/// country, locality, province, street, organization, unit and postal code.
const USUAL: [u8; 8] = [5, 6, 7, 8, 9, 10, 11, 17];
const UTF8: u8 = 0x0c;
const PRINTABLE: u8 = 0x13;

/// A subject or an issuer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    der: Vec<u8>,
    attributes: Vec<(Vec<u8>, String)>,
}

impl Name {
    /// A name of these attributes alone.
    pub fn new<'a>(common_name: &'a str, organizations: impl IntoIterator<Item = &'a str>) -> Self {
        let organizations = organizations.into_iter().map(|name| (ORGANIZATION, name));
        Self::of(organizations.chain([(COMMON_NAME, common_name)]))
    }

    /// What a signer in Go keeps of a requested name. A user's uid, which no approver shows, is not part of it.
    pub fn usual_part(&self) -> Self {
        let all = self
            .attributes
            .iter()
            .map(|(oid, text)| (&oid[..], text.as_str()));
        let usual =
            all.filter(|(oid, _)| matches!(oid, [0x55, 4, number] if USUAL.contains(number)));
        let common_name =
            Some((COMMON_NAME, self.common_name())).filter(|(_, name)| !name.is_empty());
        Self::of(usual.chain(common_name))
    }

    fn of<'a>(attributes: impl Iterator<Item = (&'a [u8], &'a str)>) -> Self {
        let attributes =
            Vec::from_iter(attributes.map(|(oid, text)| (oid.to_vec(), text.to_owned())));
        let sets = attributes.iter().flat_map(|(oid, text)| {
            let is_printable = text
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte));
            let value = asn1::write(
                if is_printable { PRINTABLE } else { UTF8 },
                &[text.as_bytes()],
            );
            asn1::write(
                SET,
                &[&asn1::write(SEQUENCE, &[&asn1::write(OID, &[oid]), &value])],
            )
        });
        Self {
            der: asn1::write(SEQUENCE, &[&Vec::from_iter(sets)]),
            attributes,
        }
    }

    pub(super) fn read(fields: &mut Elements<'_>) -> Option<Self> {
        let Element { raw, body, .. } = fields.element(SEQUENCE)?;
        let attribute = |attributes: &mut Elements<'_>| {
            let mut attribute = attributes.sequence()?;
            Some((attribute.take(OID)?.to_vec(), text(attribute.any()?)?))
        };
        let sets = Elements(body).each(|sets| Elements(sets.take(SET)?).each(attribute))?;
        Some(Self {
            der: raw.into(),
            attributes: sets.concat(),
        })
    }

    /// Its encoding.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// The common name, or an empty one. Of several, Go takes the last.
    pub fn common_name(&self) -> &str {
        self.values(COMMON_NAME).last().unwrap_or_default()
    }

    /// The organizations, which Kubernetes takes for groups.
    pub fn organizations(&self) -> impl Iterator<Item = &str> {
        self.values(ORGANIZATION)
    }

    /// The values of the attribute that Kubernetes takes for a user's uid.
    pub fn user_uids(&self) -> impl Iterator<Item = &str> {
        self.values(USER_UID)
    }

    fn values(&self, wanted: &'static [u8]) -> impl Iterator<Item = &str> {
        self.attributes
            .iter()
            .filter(move |(oid, _)| oid == wanted)
            .map(|(_, text)| text.as_str())
    }
}

fn text(Element { tag, body, .. }: Element<'_>) -> Option<String> {
    const NUMERIC: u8 = 0x12;
    const TELETEX: u8 = 0x14;
    const IA5: u8 = 0x16;
    const BMP: u8 = 0x1e;
    let latin1 = |allows: fn(&u8) -> bool| {
        let text = body.iter().copied().map(char::from);
        body.iter().all(allows).then(|| text.collect())
    };
    match tag {
        UTF8 => String::from_utf8(body.into()).ok(),
        NUMERIC => latin1(|byte| byte.is_ascii_digit() || *byte == b' '),
        PRINTABLE => {
            latin1(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?*&".contains(byte))
        }
        TELETEX => latin1(|_| true),
        IA5 => latin1(u8::is_ascii),
        BMP => match body.strip_suffix(&[0, 0]).unwrap_or(body).as_chunks() {
            (units, []) => units
                .iter()
                .map(|unit| char::from_u32(u16::from_be_bytes(*unit).into()))
                .collect(),
            _ => None,
        },
        _ => None,
    }
}
