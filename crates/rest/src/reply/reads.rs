//! Clients that poll read the same objects again and again, so those keep their JSON.

use pintle_directory::{Item, Reuse};
use pintle_registry::Object;
use pintle_resource::Media;
use pintle_value::Status;

use super::format::Form;
use super::render::{Renderer, Workspace, begin_typed, data_of};
use super::responses::Response;

impl Renderer {
    /// The reply to a get.
    pub async fn reply_read(&self, item: Item, reuse: Reuse) -> Result<Response, Status> {
        if self.keeper(&item).is_none() {
            return self.reply(200, item, reuse).await;
        }
        let mut out = Vec::new();
        self.write_read_json(&item, true, &mut self.workspace(1), &mut out)?;
        self.finish(200, out).await
    }

    /// The stored object whose JSON this item shows as it is, and which may therefore keep that JSON.
    fn keeper<'i>(&self, item: &'i Item) -> Option<&'i Object> {
        let (format, resource) = (self.format, &self.served.resource);
        let is_as_stored = format.form == Form::Whole
            && format.media != Media::Protobuf
            && resource.dialect.has_go_types
            && resource.is_storage_version();
        match item {
            Item::Stored(object, shown) if is_as_stored && object.revision() == *shown => {
                Some(object)
            }
            _ => None,
        }
    }

    /// Appends the JSON of an object that is read, and not one that was just written.
    pub(super) fn write_read_json(
        &self,
        item: &Item,
        stands_alone: bool,
        Workspace {
            transcoder, room, ..
        }: &mut Workspace,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        let (form, resource) = (self.format.form, &self.served.resource);
        let Some(object) = self.keeper(item) else {
            return self.write_json(
                form,
                item,
                data_of(item, room),
                stands_alone,
                transcoder,
                out,
            );
        };
        out.reserve(2 * object.size());
        if stands_alone {
            begin_typed(&resource.api_version, &resource.kind, out);
        }
        let start = out.len();
        if !object.append_kept_json(out) {
            self.write_json(form, item, object.data_in(room), false, transcoder, out)?;
            object.offer_json(&out[start..]);
        }
        if stands_alone && let Some(brace) = out.get_mut(start) {
            *brace = b',';
        }
        Ok(())
    }
}
