//! A document in compressed parts, so that a change to one CRD leaves the work on all others standing.
//!
//! Runs of deflate blocks that end on a byte can follow one another, and gzip's checksum can be
//! worked out from theirs.

use std::collections::BTreeSet;
use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc, CrcWriter};
use pintle_release::Features;
use pintle_value::{Value, value};

use crate::{Document, DocumentFormat, Section, protobuf};

const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const LAST_BLOCK: [u8; 2] = [3, 0];

/// Some of a document's paths, definitions and parameters.
pub struct Part {
    sections: [Blocks; 3],
    defined: BTreeSet<String>,
}

#[derive(Default)]
struct Blocks {
    deflated: Box<[u8]>,
    sum: Crc,
}

impl Document {
    /// Takes out all that has been added, but for the definitions that `base` has.
    pub fn take(&mut self, base: Option<&Part>) -> io::Result<Part> {
        let is_shared = |name: &String| base.is_some_and(|base| base.defined.contains(name));
        let (shared, own): (Section, Section) = std::mem::take(&mut self.definitions)
            .into_iter()
            .partition(|(name, _)| is_shared(name));
        self.definitions = shared;
        let paths = std::mem::take(&mut self.paths);
        let parameters = std::mem::take(&mut self.parameters);
        Ok(Part {
            defined: own.keys().cloned().collect(),
            sections: [
                self.deflate(0, paths)?,
                self.deflate(1, own)?,
                self.deflate(2, parameters)?,
            ],
        })
    }

    fn deflate(&self, position: usize, section: Section) -> io::Result<Blocks> {
        if section.is_empty() {
            return Ok(Blocks::default());
        }
        let mut out = CrcWriter::new(DeflateEncoder::new(Vec::new(), Compression::new(2)));
        for (index, (name, encoded)) in section.into_iter().enumerate() {
            let head = match self.format {
                DocumentFormat::V2Protobuf => protobuf::entry_head(position, &name, encoded.len()),
                _ if index == 0 => format!("{}:", Value::from(name)).into(),
                _ => format!(",{}:", Value::from(name)).into(),
            };
            out.write_all(&head)?;
            out.write_all(&encoded)?;
        }
        out.flush()?;
        let mut sum = Crc::new();
        sum.combine(out.crc());
        Ok(Blocks {
            deflated: out.get_ref().get_ref()[..].into(),
            sum,
        })
    }
}

/// The gzip of the document that has these parts.
pub fn assemble(format: DocumentFormat, features: Features, parts: &[&Part]) -> Vec<u8> {
    let section = |position: usize| {
        let all = parts.iter().map(move |part| &part.sections[position]);
        all.filter(|blocks| !blocks.deflated.is_empty())
    };
    let sizes = [0, 1, 2].map(|position| {
        let sizes = section(position).map(|blocks| blocks.sum.amount() as usize);
        sizes.sum()
    });
    let (mut out, mut sum) = (Vec::from(GZIP_HEADER), Crc::new());
    for (position, text) in frame(format, features, sizes).iter().enumerate() {
        store(text, &mut out, &mut sum);
        for (index, blocks) in (position < 3)
            .then(|| section(position))
            .into_iter()
            .flatten()
            .enumerate()
        {
            if index > 0 && format != DocumentFormat::V2Protobuf {
                store(b",", &mut out, &mut sum);
            }
            out.extend_from_slice(&blocks.deflated);
            sum.combine(&blocks.sum);
        }
    }
    out.extend(LAST_BLOCK);
    out.extend([sum.sum(), sum.amount()].map(u32::to_le_bytes).concat());
    out.shrink_to_fit();
    out
}

/// Appends blocks that are not compressed.
fn store(text: &[u8], out: &mut Vec<u8>, sum: &mut Crc) {
    for chunk in text.chunks(u16::MAX.into()) {
        let length = chunk.len() as u16;
        out.push(0);
        out.extend([length, !length].map(u16::to_le_bytes).concat());
        out.extend_from_slice(chunk);
    }
    sum.update(text);
}

/// What comes before each section, and after the last.
fn frame(format: DocumentFormat, features: Features, sizes: [usize; 3]) -> [Vec<u8>; 4] {
    let info = value!({"title": "Kubernetes", "version": (features.release().to_string())});
    let schemes = value!({
        "BearerToken": {
            "type": "apiKey",
            "name": "authorization",
            "in": "header",
            "description": "A bearer token.",
        },
    });
    let texts = match format {
        DocumentFormat::V2Protobuf => return protobuf::frame(&info, &schemes, sizes),
        DocumentFormat::V2 => [
            format!(
                r#"{{"swagger":"2.0","info":{info},"securityDefinitions":{schemes},"security":[{{"BearerToken":[]}}],"paths":{{"#
            ),
            r#"},"definitions":{"#.into(),
            r#"},"parameters":{"#.into(),
            "}}".into(),
        ],
        DocumentFormat::V3 => [
            format!(r#"{{"openapi":"3.0.0","info":{info},"paths":{{"#),
            format!(r#"}},"components":{{"securitySchemes":{schemes},"schemas":{{"#),
            String::new(),
            "}}}".into(),
        ],
    };
    texts.map(String::into_bytes)
}
