//! Converts custom objects through their definition's webhook.

use std::sync::Arc;

use pintle_crd::Definition;
use pintle_directory::Converter;
use pintle_request::BoxFuture;
use pintle_value::{Status, Value};
use pintle_webhooks::ConversionWebhook;

pub(super) struct WebhookConverter {
    pub definition: Arc<Definition>,
    pub webhook: ConversionWebhook,
}

impl Converter for WebhookConverter {
    fn convert<'a>(
        &'a self,
        mut objects: Vec<Value>,
        api_version: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Status>> {
        Box::pin(async move {
            objects
                .iter_mut()
                .for_each(|object| self.definition.refresh(object));
            let others: Vec<_> = objects
                .iter_mut()
                .filter(|object| object.api_version() != api_version)
                .collect();
            if !others.is_empty() {
                let converted = self
                    .webhook
                    .convert(
                        &others
                            .iter()
                            .map(|object| Value::clone(object))
                            .collect::<Vec<_>>(),
                        api_version,
                    )
                    .await?;
                for (object, converted) in others.into_iter().zip(converted) {
                    *object = converted;
                    self.definition.settle_converted(object);
                }
            }
            Ok(objects)
        })
    }

    fn convert_as_it_is<'a>(
        &'a self,
        object: Value,
        api_version: &'a str,
    ) -> BoxFuture<'a, Result<Value, Status>> {
        Box::pin(async move {
            let converted = self.webhook.convert(&[object], api_version).await?.pop();
            converted.ok_or_else(|| Status::internal("a conversion gave no object"))
        })
    }
}
