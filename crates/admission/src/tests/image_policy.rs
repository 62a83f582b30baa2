//! ImagePolicyWebhook, and a backend for it on loopback.

use std::convert::Infallible;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use pintle_request::Notes;
use pintle_value::{Value, json, value};
use tokio::net::TcpListener;

use super::Cluster;

/// Goes by the first image, and returns the review's spec as an audit annotation.
async fn answer(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let review = json::parse(&request.collect().await.unwrap().to_bytes()).unwrap();
    assert_eq!(review.kind(), "ImageReview");
    let (code, status) = match review["spec"]["containers"][0]["image"].text() {
        "signed" => {
            let annotations = value!({"spec": review["spec"].to_string()});
            (
                200,
                value!({"allowed": true, "auditAnnotations": annotations}),
            )
        }
        "unsigned" => (200, value!({"allowed": false, "reason": "no signature"})),
        "unheard-of" => (200, Value::object()),
        _ => (400, value!({"allowed": true})),
    };
    let body = value!({"status": status}).to_string();
    Ok(Response::builder().status(code).body(body).unwrap())
}

async fn cluster(default_allow: bool) -> Cluster {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = hyper::service::service_fn(answer);
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &kubeconfig,
        format!("clusters: [{{cluster: {{server: 'http://{address}'}}}}]"),
    )
    .unwrap();
    let path = kubeconfig.path().display();
    let settings =
        format!("imagePolicy: {{kubeConfigFile: '{path}', defaultAllow: {default_allow}}}");
    let mut cluster = Cluster::with("ImagePolicyWebhook", &settings)
        .await
        .unwrap();
    cluster.notes = Notes::new(true);
    cluster
}

fn running(image: &str) -> String {
    format!("spec: {{containers: [{{image: {image}}}]}}")
}

fn annotation(cluster: &Cluster, name: &str) -> Option<String> {
    let wanted = format!("imagepolicywebhook.image-policy.k8s.io/{name}");
    let mut annotations = cluster.notes.annotations().into_iter();
    annotations
        .find(|(key, _)| *key == wanted)
        .map(|(_, text)| text)
}

#[tokio::test]
async fn the_backend_sees_the_images_and_its_own_annotations() {
    let cluster = cluster(false).await;
    let pod = "metadata: {annotations: {team.image-policy.k8s.io/ticket: t, other: o}}, \
               spec: {containers: [{image: signed}], initContainers: [{image: setup}]}";
    cluster.check("pods", &[(pod, "")]).await;
    let spec = json::parse(annotation(&cluster, "spec").unwrap().as_bytes()).unwrap();
    let expected = value!({
        "containers": [{"image": "signed"}, {"image": "setup"}],
        "annotations": {"team.image-policy.k8s.io/ticket": "t"},
        "namespace": "a",
    });
    assert_eq!(spec, expected);
}

#[tokio::test]
async fn only_a_clear_yes_admits_an_image() {
    let cluster = cluster(false).await;
    for (image, expected) in [
        ("signed", ""),
        ("unsigned", "denied one or more images: no signature"),
        ("unheard-of", "403"),
        ("failing", "the image policy webhook failed"),
    ] {
        cluster.check("pods", &[(&running(image), expected)]).await;
    }
    cluster.set("pods", &running("signed")).await;
    let debugged = "spec: {serviceAccountName: default, ephemeralContainers: [{image: unsigned}]}";
    cluster
        .check("pods/ephemeralcontainers", &[(debugged, "no signature")])
        .await;
    cluster
        .check("pods", &[(&running("unsigned"), "no signature")])
        .await;
    cluster
        .check("pods/status", &[(&running("unsigned"), "")])
        .await;
}

#[tokio::test]
async fn default_allow_covers_failures_and_not_refusals() {
    let cluster = cluster(true).await;
    cluster
        .check("pods", &[(&running("unsigned"), "no signature")])
        .await;
    assert_eq!(annotation(&cluster, "failed-open"), None);
    cluster.check("pods", &[(&running("failing"), "")]).await;
    assert_eq!(annotation(&cluster, "failed-open").as_deref(), Some("true"));
}
