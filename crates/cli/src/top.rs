//! `pintle top`: the busiest clients of a running server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use pintle_flags::flags;
use pintle_net::{Callee, Kubeconfig};
use pintle_server::TOP_PATH;
use pintle_value::{Value, json};

use crate::folder::Folder;
use crate::settings::Settings;
use crate::table::{self, resource_of};
use crate::{Outcome, help, print};

const GROUPINGS: [&str; 4] = ["user", "agent", "verb", "resource"];
const MEASURES: [&str; 4] = ["requests", "failures", "bytes", "seconds"];
const PATIENCE: Duration = Duration::from_secs(30);

flags! {
    pub(crate) struct TopOptions in "Top" {
        /// What to group by.
        by: Vec<String> = "",
        /// What to sort by.
        sort: String = "requests",
        /// How many rows.
        limit: usize = "20",
        /// Which server, and as whom.
        kubeconfig: Option<PathBuf> = "",
        /// The directory that has the kubeconfig.
        data_dir: Option<PathBuf> = "",
    }
}

pub(crate) async fn run(words: &[String]) -> Outcome {
    let (settings, operands) = Settings::read::<TopOptions>(words, &std::env::current_dir()?)?;
    let mut options: TopOptions = settings.to_options()?;
    if !operands.is_empty() {
        return Err(help::usage("top").into());
    }
    if let Some(unknown) = options
        .by
        .iter()
        .find(|name| !GROUPINGS.contains(&name.as_str()))
    {
        return Err(format!("--by: {unknown:?} is none of {}", GROUPINGS.join(", ")).into());
    }
    let sort = MEASURES.iter().position(|name| *name == options.sort);
    let sort = sort.ok_or_else(|| {
        format!(
            "--sort: {:?} is none of {}",
            options.sort,
            MEASURES.join(", ")
        )
    })?;
    if options.by.is_empty() {
        options.by = GROUPINGS.map(String::from).into();
    }
    let path = match (options.kubeconfig, options.data_dir) {
        (Some(path), _) => path,
        (None, folder) => folder
            .map(Folder)
            .map_or_else(Folder::usual, Ok)?
            .kubeconfig(),
    };
    let Callee {
        client, endpoint, ..
    } = Kubeconfig::read(&path)?.current()?;
    let request = http::Request::get(TOP_PATH)
        .header("user-agent", "pintle-top")
        .body("".into())?;
    let reply = client.call(&endpoint, request, PATIENCE).await?;
    let report = json::parse(&reply.body).unwrap_or_default();
    if !reply.is_success() || report["clients"].as_array().is_none() {
        return Err(format!(
            "the server answered {TOP_PATH} with {}: {}",
            reply.status,
            report["message"].text().escape_debug()
        )
        .into());
    }
    print(&render(&report, &options.by, sort, options.limit))
}

fn render(report: &Value, by: &[String], sort: usize, limit: usize) -> String {
    let mut groups = BTreeMap::<Vec<String>, [f64; 4]>::new();
    let others = Some(&report["others"]).filter(|others| !others["requests"].is_zero());
    for client in report["clients"].items().iter().chain(others) {
        let label = |field: &String| match field.as_str() {
            _ if client.get("user").is_none() => "(others)".into(),
            "resource" => resource_of(client),
            field => client[field].text().into(),
        };
        let sums = groups.entry(by.iter().map(label).collect()).or_default();
        for (sum, measure) in sums.iter_mut().zip(MEASURES) {
            *sum += client[measure].as_f64().unwrap_or(0.0);
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by(|one, other| other.1[sort].total_cmp(&one.1[sort]));
    let period = report["seconds"].as_f64().unwrap_or(0.0).max(1.0);
    let heading = ["requests", "per-second", "failures", "bytes", "seconds"]
        .into_iter()
        .chain(by.iter().map(String::as_str));
    let row = |(labels, [requests, failures, bytes, seconds]): (Vec<String>, [f64; 4])| {
        let rate = requests / period;
        let figures = [
            requests.to_string(),
            format!("{rate:.1}"),
            failures.to_string(),
            bytes.to_string(),
            format!("{seconds:.2}"),
        ];
        figures.into_iter().chain(labels).collect()
    };
    let rows: Vec<Vec<String>> = [heading.map(str::to_uppercase).collect()]
        .into_iter()
        .chain(groups.into_iter().take(limit).map(row))
        .collect();
    format!("In the last {period:.0} s:\n{}", table::render(&rows))
}
