//! The subresources that lead to a kubelet, a pod or a Service: logs, exec, attach, port forwarding and proxies.

use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pintle_net::{
    Body, CallError, Client, ClientOptions, ConfigError, Egress, Endpoint, Identity, Reloaded,
    Trust,
};
use pintle_release::{Features, Gate};
use pintle_request::RequestInfo;
use pintle_value::time::Time;
use pintle_value::{Status, Value, value};

use crate::kubelet::{Kubelets, path_for, validate_log_options};
use crate::links::Links;
use crate::options::KubeletOptions;
use crate::pace::Pace;
use crate::relay::{Relayed, read_up_to, relay, retarget, streamed, upgrade_of};
use crate::targets::{Tables, Target, fetch, resolve_proxyable};
use crate::websocket::{COMMAND, PORT_FORWARD, is_websocket, tunnel};
use crate::{channels, logs};

const ESCAPED_IN_PATHS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
const LONGEST_REFUSAL: usize = 50_000;

/// The options object that a request's query stands for, such as a PodExecOptions. Admission sees it.
pub fn connect_options(info: &RequestInfo) -> Result<Value, Status> {
    let query = &info.query;
    let (kind, flags): (_, &[_]) = match (&*info.resource, &*info.subresource) {
        (_, "log") => (
            "PodLogOptions",
            &[
                "follow",
                "previous",
                "timestamps",
                "insecureSkipTLSVerifyBackend",
            ],
        ),
        (_, "exec") => ("PodExecOptions", &["stdin", "stdout", "stderr", "tty"]),
        (_, "attach") => ("PodAttachOptions", &["stdin", "stdout", "stderr", "tty"]),
        (_, "portforward") => ("PodPortForwardOptions", &[]),
        ("pods", _) => ("PodProxyOptions", &[]),
        ("nodes", _) => ("NodeProxyOptions", &[]),
        _ => ("ServiceProxyOptions", &[]),
    };
    let mut options = value!({"apiVersion": "v1", "kind": kind});
    let malformed =
        |name: &str, text: &str| Status::bad_request(format_args!("invalid {name} {text:?}"));
    let number = |name: &str, text: &str| {
        text.parse()
            .map(Value::Int)
            .map_err(|_| malformed(name, text))
    };
    for flag in flags {
        options.set_or_remove(flag, query.flag(flag));
    }
    match &*info.subresource {
        "proxy" => options.set_or_remove("path", info.remainder.as_str()),
        "portforward" => options.set_or_remove(
            "ports",
            query
                .all("ports")
                .flat_map(|list| list.split(','))
                .map(|port| number("port", port))
                .collect::<Result<Value, _>>()?,
        ),
        _ => options.set_or_remove("container", query.text("container")),
    }
    if info.subresource == "exec" {
        options.set(
            "command",
            query
                .get("command")
                .map(|_| query.all("command").map(Value::from).collect::<Value>()),
        );
    } else if info.subresource == "log" {
        for (name, text) in ["limitBytes", "sinceSeconds", "tailLines"]
            .into_iter()
            .filter_map(|name| Some((name, query.get(name)?)))
        {
            options.set(name, number(name, text)?);
        }
        if let Some(text) = query.get("sinceTime").filter(|text| !text.is_empty()) {
            options.set(
                "sinceTime",
                Time::parse(text)
                    .map_err(|_| malformed("sinceTime", text))?
                    .to_rfc3339(),
            );
        }
    }
    Ok(options)
}

/// Serves those subresources.
pub struct Workloads {
    tables: Tables,
    kubelets: Kubelets,
    /// Has no credentials, and accepts any certificate: nothing says what a pod's should be.
    anonymous: Client,
    pace: Pace,
    features: Features,
}

impl Workloads {
    /// Reads the kubelet client's certificates.
    pub fn new(
        options: &KubeletOptions,
        own: Option<Reloaded<Identity>>,
        tables: Tables,
        features: Features,
        egress: &Egress,
    ) -> Result<Self, ConfigError> {
        let anonymous = Client::new(ClientOptions {
            trust: Trust::Anyone,
            tunnel: egress.cluster.clone(),
            ..ClientOptions::default()
        });
        Ok(Self {
            tables,
            kubelets: Kubelets::new(options, own, egress)?,
            anonymous,
            pace: Pace(options.max_connection_bytes_per_sec),
            features,
        })
    }

    /// Whether a request needs the verb `create` beside the one that its method gives it.
    pub fn needs_create(&self, info: &RequestInfo) -> bool {
        self.features
            .has(Gate::AuthorizePodWebsocketUpgradeCreatePermission)
            && info.verb != "create"
            && matches!(&*info.subresource, "exec" | "attach" | "portforward")
    }

    /// Serves a request that has been authorized and admitted. `options` are its [`connect_options`].
    pub async fn serve(
        &self,
        info: &RequestInfo,
        options: &Value,
        request: Request<Body>,
    ) -> Result<Relayed, Status> {
        match &*info.subresource {
            "log" => match self.logs(info, options).await? {
                log if log.status() == StatusCode::OK && is_websocket(request.headers()) => {
                    logs::over_websocket(request, log.into_body())
                }
                log => Ok(log.into()),
            },
            "proxy" => self.proxy(info, options, request).await,
            _ => self.stream(info, options, request).await,
        }
    }

    /// A pod's node and its kubelet; `None` if the pod has no node yet.
    async fn kubelet_of(&self, pod: &Value) -> Result<Option<(Value, Endpoint)>, Status> {
        let Some(name) = pod["spec"]["nodeName"].as_str() else {
            return Ok(None);
        };
        let node = fetch(&self.tables.nodes, "", name).await?;
        self.kubelets
            .endpoint(&node)
            .map(|kubelet| Some((node, kubelet)))
    }

    async fn logs(&self, info: &RequestInfo, options: &Value) -> Result<Response<Body>, Status> {
        validate_log_options(&info.name, options)?;
        let pod = fetch(&self.tables.pods, &info.namespace, &info.name).await?;
        let mut request = Request::new(pintle_net::full(""));
        retarget(&mut request, &path_for("log", &pod, options)?)?;
        let mut response = Response::new(pintle_net::full(""));
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        // Whatever is missing, Kubernetes names the pod.
        let blame_pod = |status: Status| {
            if status.is_not_found() {
                status.about(info.group_resource(), &info.name)
            } else {
                status
            }
        };
        let Some((_, kubelet)) = self.kubelet_of(&pod).await.map_err(blame_pod)? else {
            *response.status_mut() = StatusCode::NO_CONTENT;
            return Ok(response);
        };
        let client = if options["insecureSkipTLSVerifyBackend"].is_true() {
            &self.kubelets.unverified_client
        } else {
            &self.kubelets.client
        };
        let reply = streamed(
            client
                .send(&kubelet, request)
                .await
                .map_err(unreachable_kubelet)?,
        );
        if !reply.status().is_success() {
            return Err(blame_pod(refusal(reply).await));
        }
        Ok(response.map(|_| reply.into_body()))
    }

    async fn stream(
        &self,
        info: &RequestInfo,
        options: &Value,
        mut request: Request<Body>,
    ) -> Result<Relayed, Status> {
        let pod = fetch(&self.tables.pods, &info.namespace, &info.name).await?;
        retarget(&mut request, &path_for(&info.subresource, &pod, options)?)?;
        let (node, kubelet) = self.kubelet_of(&pod).await?.ok_or_else(|| {
            Status::bad_request(format_args!(
                "pod {} does not have a host assigned",
                info.name
            ))
        })?;
        if upgrade_of(request.headers()).is_none() {
            return Err(Status::bad_request("Upgrade request required"));
        }
        let (client, pace) = (&self.kubelets.client, self.pace);
        let forwards_ports = info.subresource == "portforward";
        let (translation, gate) = match forwards_ports {
            true => (PORT_FORWARD, Gate::PortForwardWebsockets),
            false => (COMMAND, Gate::TranslateStreamCloseWebsocketRequests),
        };
        let speaks_websocket = self.features.has(Gate::ExtendWebSocketsToKubelet)
            && node["status"]["declaredFeatures"]
                .texts()
                .any(|name| name == "ExtendWebSocketsToKubelet");
        let relayed = if speaks_websocket
            || !self.features.has(gate)
            || !translation.is_wanted(request.headers())
        {
            relay(client, &kubelet, request, pace).await
        } else if forwards_ports {
            translation
                .serve(client, &kubelet, request, pace, tunnel)
                .await
        } else {
            let wanted = channels::wanted_by(options);
            let session = |socket, kubelet| channels::translate(socket, kubelet, wanted);
            translation
                .serve(client, &kubelet, request, pace, session)
                .await
        };
        relayed.map_err(unreachable_kubelet)
    }

    async fn locate(&self, info: &RequestInfo) -> Result<(&Client, Endpoint), Status> {
        let target = Target::parse(&info.name)?;
        match &*info.resource {
            "pods" => Ok((
                &self.anonymous,
                self.tables.pod(&info.namespace, &target).await?,
            )),
            "services" => Ok((
                &self.anonymous,
                self.tables.service(&info.namespace, &target).await?,
            )),
            _ => {
                let kubelet = resolve_proxyable(
                    self.kubelets
                        .endpoint(&fetch(&self.tables.nodes, "", target.name).await?)?,
                )
                .await?;
                // The server's credentials go to the kubelet's own port and nowhere else.
                Ok(match target.port_number()? {
                    Some(port) if port != kubelet.port => {
                        (&self.anonymous, target.at(&kubelet.host, Some(port)))
                    }
                    _ => (&self.kubelets.client, kubelet),
                })
            }
        }
    }

    async fn proxy(
        &self,
        info: &RequestInfo,
        options: &Value,
        mut request: Request<Body>,
    ) -> Result<Relayed, Status> {
        let (client, endpoint) = self.locate(info).await?;
        let escaped = |path: &str| utf8_percent_encode(path, ESCAPED_IN_PATHS).to_string();
        let prefix = escaped(
            info.path
                .strip_suffix(&info.remainder)
                .unwrap_or(&info.path),
        );
        // What is relayed is what admission has seen, and may have changed.
        let rest = match options["path"].text() {
            path if path.is_empty() || path.starts_with('/') => escaped(path),
            path => escaped(&format!("/{path}")),
        };
        let query = request
            .uri()
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        let header = |text: String| HeaderValue::try_from(text).map_err(Status::bad_request);
        // Without the slash, a page's relative links would leave the proxy.
        if rest.is_empty()
            && [Method::GET, Method::HEAD].contains(request.method())
            && upgrade_of(request.headers()).is_none()
        {
            let mut response = Response::new(pintle_net::full(""));
            *response.status_mut() = StatusCode::MOVED_PERMANENTLY;
            response
                .headers_mut()
                .insert(LOCATION, header(format!("{prefix}/{query}"))?);
            return Ok(response.into());
        }
        retarget(
            &mut request,
            &format!("{}{query}", if rest.is_empty() { "/" } else { &rest }),
        )?;
        request
            .headers_mut()
            .insert("x-forwarded-uri", header(format!("{prefix}{rest}"))?);
        let relayed = relay(client, &endpoint, request, self.pace)
            .await
            .map_err(|error| {
                Status::unavailable(format_args!("error trying to reach service: {error}"))
            })?;
        let links = Links {
            prefix: &prefix,
            host: &endpoint.to_string(),
        };
        Ok(Relayed {
            response: links.rewrite(relayed.response).await?,
            ..relayed
        })
    }
}

fn unreachable_kubelet(error: CallError) -> Status {
    Status::internal(format_args!("error dialing backend: {error}"))
}

/// A kubelet's refusal, as a Status.
async fn refusal(reply: Response<Body>) -> Status {
    let code = reply.status();
    let text = read_up_to(reply.into_body(), LONGEST_REFUSAL)
        .await
        .unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    match code.as_u16() {
        400 => Status::bad_request(text.trim()),
        401 | 403 | 404 => Status::new(
            code.as_u16(),
            &code.canonical_reason().unwrap_or_default().replace(' ', ""),
            format_args!("the kubelet refused: {}", text.trim()),
        ),
        _ => Status::internal(format_args!("the kubelet answered {code}: {}", text.trim())),
    }
}
