//! The `scale` subresource, of built-in and custom resources alike.

use std::sync::Arc;

use pintle_patch::ScaleFields;
use pintle_resource::Resource;
use pintle_value::selector::LabelSelector;
use pintle_value::{FieldErrors, Status, Value, value};

use crate::change::Alteration;
use crate::submission::Submission;
use crate::update::Projection;

/// The view of one resource's objects as Scales.
pub struct Scale<'a> {
    /// The row of the Scale.
    pub row: &'a Arc<Resource>,
    /// The resource's.
    pub parent: &'a Resource,
}

impl Submission<'_> {
    /// Changes an object through its Scale, and returns the object.
    pub async fn scale(
        &self,
        scale: &Scale<'_>,
        name: &str,
        change: &Alteration<'_>,
    ) -> Result<Value, Status> {
        let written = self.update_through(Some(scale), name, change).await?;
        self.served.read_item(&written.item).await
    }
}

fn at<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, step| &value[step])
}

impl Scale<'_> {
    /// The Scale that a client is sent. The object must have its number of replicas.
    pub fn read(&self, parent: &Value) -> Result<Value, Status> {
        let replicas = self.fields().replicas_path;
        if at(parent, replicas).is_null() {
            return Err(Status::internal(format_args!(
                "the spec replicas field \".{replicas}\" does not exist"
            )));
        }
        self.of(parent)
    }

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
        if replicas < 0 && self.parent.dialect.has_go_types {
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
