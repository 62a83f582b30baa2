//! Protobuf messages that are copied from the store, with their resourceVersion put in.

use pintle_directory::Item;
use pintle_registry::{Object, Raw, Revision};
use pintle_schema::protobuf::wire::put_header;
use pintle_schema::protobuf::{self, Seams};
use pintle_value::Status;

use super::format::Form;
use super::render::Renderer;

/// How to make a message of an object's stored bytes.
#[derive(Clone, Copy)]
pub(super) struct Splice {
    seams: Seams,
    revision: Revision,
}

impl Splice {
    pub fn size(self) -> usize {
        self.seams.size(itoa::Buffer::new().format(self.revision))
    }

    /// Appends the message, as this field of another if a number is given.
    pub fn write(self, object: &Object, field: Option<u32>, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        let version = digits.format(self.revision);
        if let Some(field) = field {
            put_header(field, self.seams.size(version), out);
        }
        self.seams
            .write(version, |part, out| object.append_part(part, out), out);
    }
}

impl Renderer {
    /// Appends an object's protobuf message.
    pub(super) fn write_message(
        &self,
        item: &Item,
        room: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        if let (Some(splice), Item::Stored(object, _)) = (self.splice(item, room)?, item) {
            splice.write(object, None, out);
        } else {
            let (schema, object) = self.shown(self.format.form, item)?;
            protobuf::encode(schema, &object, out);
        }
        Ok(())
    }

    /// `None` if an item's stored bytes will not do. They are read only the first time.
    pub(super) fn splice(&self, item: &Item, room: &mut Vec<u8>) -> Result<Option<Splice>, Status> {
        let Some((object, revision)) = self.as_stored(self.format.form, item) else {
            return Ok(None);
        };
        let seams = match object.seams().get() {
            Some(known) => Seams(*known),
            None => {
                let data = object.data_in(room);
                let Some((Raw::Protobuf(..), ..)) = self.raw(Form::Whole, item, data) else {
                    return Ok(None);
                };
                let found = Seams::find(data).map_err(|error| self.unreadable(object, error))?;
                Seams(*object.seams().get_or_init(|| found.0))
            }
        };
        let seams = match self.format.form {
            Form::Whole => seams,
            _ => seams.of_metadata(),
        };
        Ok(Some(Splice { seams, revision }))
    }
}
