//! The `scale` subresource, of built-in and custom resources alike.

use std::sync::Arc;

use pintle_kinds::Resource;
use pintle_patch::ScaleFields;
use pintle_request::BoxFuture;
use pintle_value::selector::LabelSelector;
use pintle_value::{FieldErrors, Status, Value, value};

use crate::call::Call;
use crate::pipeline::{PatchType, Projection};
use crate::reply::{Item, Renderer, Response};
use crate::routes::{Handler, Served};
use crate::verbs;

pub(super) struct Scaling;

impl Handler for Scaling {
    fn serve<'a>(
        &'a self,
        call: &'a Call,
        served: &'a Arc<Served>,
    ) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            let custom = call
                .core
                .catalog
                .custom_scale()
                .filter(|_| served.resource.is_custom);
            let scale = Scale {
                row: custom
                    .map_or_else(|| super::exchanged(call, "autoscaling/v1", "Scale"), Ok)?,
                parent: &served.resource,
            };
            let renderer = Renderer::for_row(call, scale.row)?;
            let parent = if call.info.verb == "get" {
                served.read(&*verbs::find(call, served).await?).await?
            } else {
                if call.info.verb == "patch" {
                    // A custom resource takes no strategic merge patch, even here.
                    PatchType::of(call, &served.resource)?;
                }
                let (change, options) = verbs::receive_change(call, scale.row).await?;
                let operation = verbs::operation(call, served, &options);
                operation
                    .read(
                        operation
                            .update_through(Some(&scale), verbs::name(call)?, &change)
                            .await?
                            .item,
                    )
                    .await?
            };
            let [replicas, ..] = served.resource.rules.scale_paths();
            if at(&parent, replicas).is_null() {
                return Err(Status::internal(format_args!(
                    "the spec replicas field \".{replicas}\" does not exist"
                )));
            }
            renderer
                .reply(call, 200, Item::Tree(scale.of(&parent)?))
                .await
        })
    }
}

struct Scale<'a> {
    row: &'a Arc<Resource>,
    parent: &'a Resource,
}

fn at<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, step| &value[step])
}

impl Scale<'_> {
    fn of(&self, parent: &Value) -> Result<Value, Status> {
        let [desired, observed, selector] =
            self.parent.rules.scale_paths().map(|path| at(parent, path));
        let selector = match selector {
            // A ReplicationController's is a plain map of labels.
            Value::Object(map) if map.values().all(|value| value.as_str().is_some()) => {
                query_of(&value!({"matchLabels": selector}))?
            }
            Value::Object(_) => query_of(selector)?,
            other => other.clone(),
        };
        let mut scale = value!({
            "apiVersion": &self.row.api_version, "kind": &self.row.kind,
            "spec": {"replicas": desired}, "status": {"replicas": observed, "selector": selector},
        });
        for field in [
            "name",
            "namespace",
            "uid",
            "resourceVersion",
            "creationTimestamp",
        ] {
            scale.metadata_mut().copy_field(field, parent.metadata());
        }
        self.row
            .rules
            .coerce(&mut scale)
            .map_err(Status::internal)?;
        Ok(scale)
    }

    fn fields(&self) -> ScaleFields<'_> {
        ScaleFields {
            replicas_path: self.parent.rules.scale_paths()[0],
        }
    }
}

fn query_of(selector: &Value) -> Result<Value, Status> {
    LabelSelector::from_value(selector)
        .map(|selector| selector.to_string().into())
        .map_err(Status::bad_request)
}

impl Projection for Scale<'_> {
    fn row(&self) -> &Arc<Resource> {
        self.row
    }

    fn show(&self, parent: &Value) -> Result<Value, Status> {
        let mut scale = self.of(parent)?;
        self.fields().to_scale(parent, &mut scale);
        Ok(scale)
    }

    fn absorb(&self, scale: &Value, parent: &mut Value) -> Result<(), Status> {
        let replicas = scale["spec"]["replicas"].as_i64().unwrap_or(0);
        // A custom resource's own rules judge the number.
        if replicas < 0 && !self.parent.is_custom {
            let mut errors = FieldErrors::new();
            errors.invalid(
                "spec.replicas",
                replicas,
                "must be greater than or equal to 0",
            );
            return Err(Status::invalid(
                &self.row.group,
                &self.row.kind,
                scale.name(),
                &errors,
            ));
        }
        *self
            .fields()
            .replicas_path
            .split('.')
            .fold(&mut *parent, |value, step| value.at(step)) = replicas.into();
        parent
            .metadata_mut()
            .copy_field("resourceVersion", scale.metadata());
        self.fields().to_parent(scale, parent);
        Ok(())
    }
}
