//! Every pod runs as an account that exists, and by default gets a token for it.

use pintle_api::core_v1::{
    ContainerMut, Pod, PodMut, PodSpec, ProjectedVolumeSource, ServiceAccount,
};
use pintle_kinds::pod::{MIRROR_ANNOTATION, containers, secret_names};
use pintle_value::{Str, random};

use super::prelude::*;

const VOLUME_PREFIX: &str = "kube-api-access-";
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const ENFORCE_ANNOTATION: &str = "kubernetes.io/enforce-mountable-secrets";

pub(crate) struct ServiceAccounts {
    /// The source of the token's volume, which every pod shares.
    projected: Value,
}

impl ServiceAccounts {
    pub fn new() -> Self {
        let token = value!({"path": "token", "expirationSeconds": 3607});
        let authority = value!({
            "name": "kube-root-ca.crt",
            "items": [{"key": "ca.crt", "path": "ca.crt"}],
        });
        let namespace = value!({"apiVersion": "v1", "fieldPath": "metadata.namespace"});
        let sources = value!([
            {"serviceAccountToken": token},
            {"configMap": authority},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
        ]);
        Self {
            projected: shared::<ProjectedVolumeSource<'_>>(
                value!({"defaultMode": 0o644, "sources": sources}),
            ),
        }
    }
}

impl Check for ServiceAccounts {
    fn mutate(&self, context: &Context, request: &Attributes<'_>, object: &mut Value) -> Verdict {
        if !request.creates("pods") {
            return Ok(());
        }
        // A kubelet runs a mirror pod as it is in its file, so changing it here would only mislead.
        if object.annotation(MIRROR_ANNOTATION).is_some() {
            return self.validate(context, request, object);
        }
        if Pod::new(object).spec().service_account_name().is_empty() {
            PodMut::new(object)
                .spec()
                .service_account_name()
                .set("default");
            PodMut::new(object).spec().service_account().set("default");
        }
        let account = account_of(context, request, object)?;
        let (account, spec) = (ServiceAccount::new(&account), Pod::new(object).spec());
        let takes_pull_secrets =
            spec.image_pull_secrets().is_empty() && !account.image_pull_secrets().is_empty();
        if spec
            .automount_service_account_token()
            .opt()
            .or(account.automount_service_account_token().opt())
            != Some(false)
        {
            mount_token(object, &self.projected);
        }
        if takes_pull_secrets {
            PodMut::new(object)
                .spec()
                .image_pull_secrets()
                .copy_from(account.image_pull_secrets());
        }
        request.refuse_if(object, unlisted_secret(account, Pod::new(object).spec()))
    }

    fn validate(&self, context: &Context, request: &Attributes<'_>, object: &Value) -> Verdict {
        if !request.creates("pods")
            && request.target() != (Update, "", "pods", "ephemeralcontainers")
        {
            return Ok(());
        }
        let spec = Pod::new(object).spec();
        if request.operation == Create && object.annotation(MIRROR_ANNOTATION).is_some() {
            let mut sources = spec
                .volumes()
                .iter()
                .flat_map(|volume| volume.projected().sources());
            let uses_account = !spec.service_account_name().is_empty()
                || sources.any(|source| source.service_account_token().is_set());
            let is_barred = uses_account || secret_names(spec).next().is_some();
            return request.refuse_if(
                object,
                is_barred.then_some(
                    "a mirror pod may not use service accounts, their tokens or secrets",
                ),
            );
        }
        let account = account_of(context, request, object)?;
        request.refuse_if(object, unlisted_secret(ServiceAccount::new(&account), spec))
    }
}

fn account_of(context: &Context, request: &Attributes<'_>, pod: &Value) -> Result<Value, Status> {
    let namespace = request.namespace;
    let name = Pod::new(pod).spec().service_account_name().get();
    let missing = || {
        request.forbidden(
            pod,
            format_args!(
                "error looking up service account {namespace}/{name}: \
                 serviceaccount {name:?} not found"
            ),
        )
    };
    context
        .consult("", "serviceaccounts", namespace, name)?
        .ok_or_else(missing)
}

fn unlisted_secret(account: ServiceAccount<'_>, spec: PodSpec<'_>) -> Option<String> {
    account
        .tree()
        .annotation(ENFORCE_ANNOTATION)
        .filter(|flag| pintle_value::boolean::parse(flag) == Some(true))?;
    let mounted = spec
        .volumes()
        .iter()
        .map(|volume| volume.secret().secret_name());
    let whole = containers(spec)
        .flat_map(|container| container.env_from())
        .map(|source| source.secret_ref().name());
    let keys = containers(spec)
        .flat_map(|container| container.env())
        .map(|variable| variable.value_from().secret_key_ref().name());
    let mut used = mounted
        .chain(whole)
        .chain(keys)
        .filter(|name| !name.is_empty());
    let mut pulled = spec.image_pull_secrets().iter().map(|secret| secret.name());
    let unlisted = used.find(|name| {
        !account
            .secrets()
            .iter()
            .any(|listed| listed.name() == *name)
    });
    let unlisted = unlisted.or_else(|| {
        pulled.find(|name| {
            !account
                .image_pull_secrets()
                .iter()
                .any(|listed| listed.name() == *name)
        })
    })?;
    Some(format!(
        "the secret {unlisted:?} is not allowed because service account {} does not reference it",
        account.metadata().name()
    ))
}

fn mount_token(pod: &mut Value, projected: &Value) {
    let mut names = Pod::new(pod)
        .spec()
        .volumes()
        .iter()
        .map(|volume| volume.name().get());
    let existing = names
        .find(|name| name.starts_with(VOLUME_PREFIX))
        .map(Str::from);
    let name = existing
        .clone()
        .unwrap_or_else(|| random::name(VOLUME_PREFIX));
    let mount = value!({"name": &name, "readOnly": true, "mountPath": MOUNT_PATH});
    let mut pod = PodMut::new(pod);
    let mut is_mounted = false;
    let mut add_mount = |mut container: ContainerMut<'_>| {
        if !container
            .view()
            .volume_mounts()
            .iter()
            .any(|own| own.mount_path() == MOUNT_PATH)
        {
            container.volume_mounts().push(mount.clone());
            is_mounted = true;
        }
    };
    pod.spec().init_containers().each().for_each(&mut add_mount);
    pod.spec().containers().each().for_each(&mut add_mount);
    if is_mounted && existing.is_none() {
        pod.spec()
            .volumes()
            .push(value!({"name": name, "projected": projected.clone()}));
    }
}
