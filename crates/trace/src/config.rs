//! The TracingConfiguration file.

use std::path::PathBuf;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use pintle_flags::flags;
use pintle_net::{Endpoint, check_fields};
use pintle_value::Value;

pub(crate) const FLAG: &str = "--tracing-config-file";
const DEFAULT_COLLECTOR: &str = "localhost:4317";
const MILLION: i64 = 1_000_000;

flags! {
    /// Where traces go.
    pub struct TracingOptions in "Tracing" {
        /// A TracingConfiguration, which names an OpenTelemetry collector and the share of requests to trace.
        tracing_config_file: Option<PathBuf> = "",
    }
}

pub(crate) struct Config {
    pub collector: Endpoint,
    /// What the collector wants to be shown.
    pub headers: HeaderMap,
    /// The share of requests that are traced without being asked to.
    pub share: f64,
}

impl Config {
    /// OpenTelemetry's variables, which `variable` reads, fill in what the file cannot say or leaves out.
    pub fn parse(
        config: &Value,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let version = config
            .api_version()
            .strip_prefix("apiserver.config.k8s.io/");
        if config.kind() != "TracingConfiguration"
            || !matches!(version, Some("v1" | "v1beta1" | "v1alpha1"))
        {
            return Err("expected kind TracingConfiguration of apiserver.config.k8s.io/v1".into());
        }
        check_fields(
            config,
            "",
            &["apiVersion", "kind", "endpoint", "samplingRatePerMillion#"],
        )?;
        let rate @ 0..=MILLION = config["samplingRatePerMillion"].as_i64().unwrap_or(0) else {
            return Err(format!(
                "samplingRatePerMillion must be from 0 to {MILLION}"
            ));
        };
        let setting = |name: &str| {
            let set =
                |prefix: &str| variable(&format!("{prefix}{name}")).filter(|text| !text.is_empty());
            set("OTEL_EXPORTER_OTLP_TRACES_").or_else(|| set("OTEL_EXPORTER_OTLP_"))
        };
        let collector = match (config["endpoint"].as_str(), setting("ENDPOINT")) {
            (None, Some(url)) => Endpoint::from_url(&url).map(|(endpoint, _)| endpoint),
            (target, _) => collector(target.unwrap_or(DEFAULT_COLLECTOR)),
        };
        Ok(Self {
            collector: collector.map_err(|problem| format!("endpoint: {problem}"))?,
            headers: headers(&setting("HEADERS").unwrap_or_default())
                .ok_or("OTEL_EXPORTER_OTLP_HEADERS must be a list of NAME=VALUE")?,
            share: rate as f64 / MILLION as f64,
        })
    }
}

/// The endpoint of a gRPC target.
fn collector(target: &str) -> Result<Endpoint, String> {
    let address = match target.split_once(':') {
        Some(("unix", path)) => return Ok(Endpoint::unix(path.strip_prefix("//").unwrap_or(path))),
        Some(("unix-abstract", name)) => {
            return Ok(Endpoint::unix(format!(
                "@{}",
                name.trim_start_matches("//")
            )));
        }
        Some(("dns", rest)) => rest.rsplit('/').next().unwrap_or_default(),
        _ if target.contains("//") => {
            return Err("its scheme must be dns, unix or unix-abstract, or none".into());
        }
        _ => target,
    };
    // gRPC's default port is that of TLS, which the connection does not have.
    let (endpoint, _) = Endpoint::from_url(&format!("https://{address}"))?;
    Ok(Endpoint::http(&endpoint.host, endpoint.port))
}

fn headers(list: &str) -> Option<HeaderMap> {
    let header = |pair: &str| {
        let (name, text) = pair.split_once('=')?;
        let mut value =
            HeaderValue::from_bytes(&Vec::from_iter(percent_decode_str(text.trim()))).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name.trim()).ok()?, value))
    };
    list.split(',')
        .filter(|pair| !pair.trim().is_empty())
        .map(header)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_names_its_collector_or_its_mistake() {
        for (body, variable, expected) in [
            ("", None, Ok("localhost:4317")),
            ("", Some("http://otel:1"), Ok("otel:1")),
            ("endpoint: '[::1]:9'", Some("http://otel:1"), Ok("[::1]:9")),
            ("endpoint: 'dns:///otel:9'", None, Ok("otel:9")),
            ("endpoint: 'unix:///run/otel'", None, Ok("/run/otel")),
            ("endpoint: 'https://otel'", None, Err("its scheme must be")),
            (
                "samplingRatePerMillion: 1000001",
                None,
                Err("from 0 to 1000000"),
            ),
            ("samplingRate: 1", None, Err("unknown field")),
        ] {
            let text = format!(
                "{{apiVersion: apiserver.config.k8s.io/v1, kind: TracingConfiguration, {body}}}"
            );
            let variable = |name: &str| {
                variable
                    .filter(|_| name == "OTEL_EXPORTER_OTLP_ENDPOINT")
                    .map(String::from)
            };
            match (
                Config::parse(
                    &pintle_net::parse_config(text.as_bytes()).unwrap(),
                    variable,
                ),
                expected,
            ) {
                (Ok(config), expected) => assert_eq!(Ok(&*config.collector.to_string()), expected),
                (Err(problem), expected) => {
                    assert!(problem.contains(expected.unwrap_err()), "{problem}")
                }
            }
        }
        assert_eq!(headers("Key = a%20b,").unwrap()["key"], "a b");
    }
}
