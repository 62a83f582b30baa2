//! Reads a bbolt file, which is what etcd keeps its data in. It is a B+ tree of buckets, each a
//! B+ tree again, in little-endian pages.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use bytes::Bytes;

use super::archive::invalid;

/// What a file has at [`HEADER`].
pub(super) const MAGIC: [u8; 4] = 0xED0C_DAED_u32.to_le_bytes();
/// The size of a page's header, of an element's, and of a bucket's.
pub(super) const HEADER: usize = 16;
const BRANCH: u64 = 1;
const LEAF: u64 = 2;
/// The part of a meta page that its checksum covers.
const META_BYTES: usize = 56;

pub(super) struct Bolt {
    file: File,
    length: u64,
    page_size: u64,
    root: u64,
}

/// A walk through one bucket, in the order of its keys.
pub(super) struct Cursor {
    /// The pages on the way down, each with the position of its next element.
    path: Vec<(Bytes, usize)>,
    /// Bounds the walk through a damaged file, whose pages may form a circle.
    pages_left: u64,
}

impl Bolt {
    pub fn open(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let mut bolt = Self {
            file,
            length,
            page_size: 0,
            root: 0,
        };
        let first = bolt.read(HEADER as u64, META_BYTES as u64 + 8)?;
        bolt.page_size = number(&first, 8, 4)?;
        let second = bolt.read(bolt.page_size + HEADER as u64, META_BYTES as u64 + 8)?;
        // Transactions write the two meta pages in turn.
        let is_sound =
            |meta: &&Bytes| number(meta, META_BYTES, 8).ok() == Some(fnv(&meta[..META_BYTES]));
        let sound = [&first, &second].into_iter().filter(is_sound);
        let latest = sound
            .max_by_key(|meta| number(meta, 48, 8).ok())
            .filter(|_| bolt.page_size >= 512);
        bolt.root = number(
            latest.ok_or_else(|| invalid("it has no sound meta page"))?,
            16,
            8,
        )?;
        Ok(bolt)
    }

    /// A bucket at the top. One that is not there is empty.
    pub fn bucket(&mut self, name: &str) -> io::Result<Cursor> {
        let root = self.page(self.root)?;
        let mut buckets = self.cursor(Some(root));
        while let Some((key, value)) = self.next(&mut buckets)? {
            if key == name {
                let root = match number(&value, 0, 8)? {
                    // A small bucket lies within its parent.
                    0 => part(
                        &value,
                        HEADER as u64,
                        value.len().saturating_sub(HEADER) as u64,
                    )?,
                    page => self.page(page)?,
                };
                return Ok(self.cursor(Some(root)));
            }
        }
        Ok(self.cursor(None))
    }

    fn cursor(&self, root: Option<Bytes>) -> Cursor {
        Cursor {
            path: Vec::from_iter(root.map(|page| (page, 0))),
            pages_left: self.length / self.page_size,
        }
    }

    pub fn next(&mut self, cursor: &mut Cursor) -> io::Result<Option<(Bytes, Bytes)>> {
        while let Some((page, position)) = cursor.path.last_mut() {
            if *position as u64 >= number(page, 10, 2)? {
                cursor.path.pop();
                continue;
            }
            *position += 1;
            let element = HEADER * *position;
            match number(page, 8, 2)? {
                LEAF => {
                    let start = element as u64 + number(page, element + 4, 4)?;
                    let (key, value) = (
                        number(page, element + 8, 4)?,
                        number(page, element + 12, 4)?,
                    );
                    return Ok(Some((
                        part(page, start, key)?,
                        part(page, start + key, value)?,
                    )));
                }
                BRANCH if cursor.pages_left > 0 => {
                    let child = self.page(number(page, element + 8, 8)?)?;
                    cursor.pages_left -= 1;
                    cursor.path.push((child, 0));
                }
                _ => return Err(invalid("its pages do not form a tree")),
            }
        }
        Ok(None)
    }

    fn page(&mut self, id: u64) -> io::Result<Bytes> {
        let start = id.saturating_mul(self.page_size);
        let first = self.read(start, self.page_size)?;
        match number(&first, 12, 4)? {
            0 => Ok(first),
            more => self.read(start, (1 + more).saturating_mul(self.page_size)),
        }
    }

    fn read(&mut self, start: u64, length: u64) -> io::Result<Bytes> {
        if start.saturating_add(length) > self.length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; length as usize];
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

fn part(page: &Bytes, start: u64, length: u64) -> io::Result<Bytes> {
    if start + length > page.len() as u64 {
        return Err(invalid("an element lies outside its page"));
    }
    Ok(page.slice(start as usize..(start + length) as usize))
}

fn number(page: &Bytes, start: usize, length: u64) -> io::Result<u64> {
    let bytes = part(page, start as u64, length)?;
    Ok(bytes
        .iter()
        .rev()
        .fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

/// FNV-1a.
fn fnv(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}
