//! Makes every start pull its image, so that a pod cannot use one that another's credentials fetched.

use pintle_api::core_v1::{Pod, PodMut};
use pintle_kinds::pod::containers;

use super::prelude::*;

pub(crate) struct AlwaysPullImages;

fn brings_an_image(request: &Attributes<'_>, pod: &Value) -> bool {
    let images = |pod| containers(Pod::new(pod).spec()).map(|container| container.image().get());
    request.writes("pods")
        && images(pod).any(|image| !images(request.old_or_null()).any(|old| old == image))
}

impl Check for AlwaysPullImages {
    fn mutate(&self, _: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        if brings_an_image(request, object) {
            let mut pod = PodMut::new(object);
            pod.spec()
                .init_containers()
                .each()
                .for_each(|mut container| container.image_pull_policy().set("Always"));
            pod.spec()
                .containers()
                .each()
                .for_each(|mut container| container.image_pull_policy().set("Always"));
            pod.spec()
                .ephemeral_containers()
                .each()
                .for_each(|mut container| container.image_pull_policy().set("Always"));
            for mut volume in pod.spec().volumes().each() {
                if let Some(mut image) = volume.image().existing() {
                    image.pull_policy().set("Always");
                }
            }
        }
        Ok(())
    }

    fn validate(&self, _: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        if !brings_an_image(request, object) {
            return Ok(());
        }
        let spec = Pod::new(object).spec();
        let volumes = spec
            .volumes()
            .iter()
            .filter_map(|volume| volume.image().present());
        let lax = containers(spec)
            .map(|container| container.image_pull_policy())
            .chain(volumes.map(|image| image.pull_policy()))
            .find(|policy| *policy != "Always");
        request.refuse_if(
            object,
            lax.map(|policy| format!("{} must be Always", policy.field_path())),
        )
    }
}
