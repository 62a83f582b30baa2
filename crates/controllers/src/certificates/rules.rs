//! What each of Kubernetes' own signers signs.

use pintle_crypto::x509::{Holder, SigningRequest, Usage};

pub(super) const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
pub(super) const KUBELET_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub(super) const KUBELET_SERVING: &str = "kubernetes.io/kubelet-serving";

/// What a certificate may say, if the request keeps the rules of its signer, which is one of the three.
pub(super) fn holder(
    signer: &str,
    request: &SigningRequest,
    usages: &[&str],
) -> Result<Holder, String> {
    let (subject, names) = (&request.subject, &request.names);
    let (usage, purpose) = match signer {
        KUBELET_SERVING => (Usage::Server, "server auth"),
        _ => (Usage::Client, "client auth"),
    };
    let allowed = [purpose, "digital signature", "key encipherment"];
    if let Some(other) = usages.iter().find(|usage| !allowed.contains(usage)) {
        return Err(format!("this signer does not allow the usage {other:?}"));
    }
    let required = &allowed[..if signer == CLIENT { 1 } else { 2 }];
    if let Some(missing) = required.iter().find(|usage| !usages.contains(usage)) {
        return Err(format!("this signer requires the usage {missing:?}"));
    }
    let problem = match signer {
        CLIENT => None,
        _ if !subject.organizations().eq(["system:nodes"]) => {
            Some("subject organization is not system:nodes")
        }
        _ if !subject.common_name().starts_with("system:node:") => {
            Some("subject common name does not begin with system:node:")
        }
        KUBELET_CLIENT => (!names.is_empty()).then_some("subjectAltNames are not allowed"),
        _ if names.emails.len() + names.uris.len() > 0 => {
            Some("Email and URI subjectAltNames are not allowed")
        }
        _ => names
            .is_empty()
            .then_some("DNS or IP subjectAltName is required"),
    };
    match problem {
        Some(problem) => Err(problem.into()),
        None => Ok(Holder {
            subject: subject.usual_part(),
            names: names.clone(),
            usage,
        }),
    }
}

#[cfg(test)]
mod tests {
    use pintle_crypto::keys::PublicKey;
    use pintle_crypto::x509::{AlternativeNames, Name};

    use super::*;

    #[test]
    fn each_signer_keeps_to_its_own_subjects_names_and_usages() {
        let (client, server) = (
            ["digital signature", "client auth"],
            ["digital signature", "server auth"],
        );
        let (node, nodes) = ("system:node:a", &["system:nodes"][..]);
        let cases: [(_, _, &[&str], _, &[&str], _); _] = [
            (CLIENT, "ann", &["dev"], false, &["client auth"], true),
            (
                CLIENT,
                "ann",
                &[],
                false,
                &["client auth", "cert sign"],
                false,
            ),
            (CLIENT, "ann", &[], true, &server, false),
            (KUBELET_CLIENT, node, nodes, false, &client, true),
            (KUBELET_CLIENT, node, nodes, false, &["client auth"], false),
            (KUBELET_CLIENT, node, nodes, true, &client, false),
            (KUBELET_CLIENT, "ann", nodes, false, &client, false),
            (
                KUBELET_CLIENT,
                node,
                &["system:nodes", "system:masters"],
                false,
                &client,
                false,
            ),
            (KUBELET_SERVING, node, nodes, true, &server, true),
            (KUBELET_SERVING, node, nodes, false, &server, false),
            (KUBELET_SERVING, node, nodes, true, &client, false),
        ];
        for case @ (signer, name, groups, has_host, usages, is_signed) in cases {
            let request = SigningRequest {
                subject: Name::new(name, groups.iter().copied()),
                key: PublicKey::Ed25519(Vec::new()),
                names: AlternativeNames {
                    dns: Vec::from_iter(has_host.then(|| "a".into())),
                    ..AlternativeNames::default()
                },
            };
            assert_eq!(
                holder(signer, &request, usages).is_ok(),
                is_signed,
                "{case:?}"
            );
        }
    }
}
