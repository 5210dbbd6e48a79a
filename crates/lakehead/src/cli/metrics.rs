//! `/metrics`, in Prometheus's text format, and `/health`.

use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lakehead_connector::{Counter, Lag, Metrics};
use lakehead_stream::{Health, Vitals};
use serde_json::{Value as Json, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::console::Console;
use crate::{Control, Error, ErrorKind, Progress, Result, Session};

/// What a client may take, so that none can use up the job's files or memory.
const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_BYTES: u64 = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(5);

/// A job that is reported on.
pub(super) struct Watched {
    name: String,
    control: Control,
    counters: Metrics,
}

struct Reading {
    progress: Progress,
    vitals: Vitals,
    bytes: u64,
}

impl Watched {
    pub(super) fn new(name: &str, control: &Control, session: &Session) -> Self {
        Self {
            name: name.to_owned(),
            control: control.clone(),
            counters: session.context().metrics().clone(),
        }
    }

    fn read(&self) -> Reading {
        Reading {
            progress: self.control.progress(),
            vitals: *self.control.vitals(),
            bytes: self.counters.get(Counter::BytesRead),
        }
    }
}

/// A metric's name, its help, and its value for a job that has one. A name that ends in `_total` is a counter's.
type Metric = (&'static str, &'static str, fn(&Reading) -> Option<f64>);

const METRICS: [Metric; 13] = [
    (
        "up",
        "Whether the job is neither failed nor waiting for a server.",
        |job| Some(is_up(job.vitals.health).into()),
    ),
    (
        "restarts_total",
        "Times that the job was started again after an error.",
        |job| Some(job.vitals.restarts as f64),
    ),
    (
        "rows_total",
        "Rows that were committed, deleted ones included.",
        |job| Some(job.progress.rows as f64),
    ),
    ("read_bytes_total", "Bytes that the job has read.", |job| {
        Some(job.bytes as f64)
    }),
    ("rejects_total", "Records that were set aside.", |job| {
        Some(job.progress.rejected as f64)
    }),
    (
        "lag_records",
        "Records that the source has and the table lacks.",
        |job| match job.progress.lag? {
            Lag::Records(records) => Some(records as f64),
            _ => None,
        },
    ),
    (
        "lag_bytes",
        "Bytes that the source has past the table's position.",
        |job| match job.progress.lag? {
            Lag::Bytes(bytes) => Some(bytes as f64),
            _ => None,
        },
    ),
    (
        "last_commit_timestamp_seconds",
        "When the last commit ended.",
        |job| {
            Some(
                job.vitals
                    .last_commit?
                    .duration_since(SystemTime::UNIX_EPOCH)
                    .ok()?
                    .as_secs_f64(),
            )
        },
    ),
    (
        "log_age_seconds",
        "How long the oldest part of the table's log has waited to be tiered.",
        |job| {
            Some(
                job.vitals
                    .maintenance?
                    .log_since
                    .and_then(|since| since.elapsed().ok())
                    .unwrap_or_default()
                    .as_secs_f64(),
            )
        },
    ),
    (
        "log_bytes",
        "Bytes in the table's log that are not tiered.",
        |job| Some(job.vitals.maintenance?.log_bytes as f64),
    ),
    (
        "maintenance_runs_total",
        "Runs of tiering, compaction and vacuum.",
        |job| Some(job.vitals.maintenance?.runs as f64),
    ),
    (
        "maintenance_failures_total",
        "Those of them that failed.",
        |job| Some(job.vitals.maintenance?.failures as f64),
    ),
    (
        "maintenance_seconds_total",
        "The time that they took.",
        |job| Some(job.vitals.maintenance?.time.as_secs_f64()),
    ),
];

fn is_up(health: Health) -> bool {
    !matches!(health, Health::Waiting | Health::Failed)
}

fn metrics(jobs: &[Watched]) -> Result<String, std::fmt::Error> {
    let label = |job: &Watched| {
        format!(
            "name=\"{}\"",
            job.name
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        )
    };
    let (readings, mut text) = (
        Vec::from_iter(jobs.iter().map(|job| (label(job), job.read()))),
        String::new(),
    );
    for (name, help, value) in METRICS {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        writeln!(
            text,
            "# HELP lakehead_{name} {help}\n# TYPE lakehead_{name} {kind}"
        )?;
        for (label, value) in readings
            .iter()
            .filter_map(|(label, job)| Some((label, value(job)?)))
        {
            writeln!(text, "lakehead_{name}{{{label}}} {value}")?;
        }
    }
    let name = "lakehead_commit_seconds";
    writeln!(
        text,
        "# HELP {name} The time that each commit took.\n# TYPE {name} histogram"
    )?;
    for (label, Reading { vitals, .. }) in &readings {
        let mut count = 0;
        for (bound, commits) in Vitals::COMMIT_SECONDS.into_iter().zip(vitals.commits) {
            count += commits;
            let bound = if bound == f64::MAX {
                "+Inf".to_owned()
            } else {
                bound.to_string()
            };
            writeln!(text, "{name}_bucket{{{label},le=\"{bound}\"}} {count}")?;
        }
        writeln!(
            text,
            "{name}_sum{{{label}}} {}\n{name}_count{{{label}}} {count}",
            vitals.commit_time.as_secs_f64()
        )?;
    }
    Ok(text)
}

/// Whether every job is up, and what each is doing. Why one has failed is in the log alone, which has fewer readers.
fn health(jobs: &[Watched]) -> (bool, Json) {
    let states = Vec::from_iter(
        jobs.iter()
            .map(|job| (&job.name, job.control.vitals().health)),
    );
    let is_healthy = states.iter().all(|(_, health)| is_up(*health));
    let spelled = |health| match health {
        Health::Starting => "starting",
        Health::Running => "running",
        Health::Waiting => "waiting",
        Health::Failed => "failed",
        Health::Finished => "finished",
    };
    let states = Json::from_iter(
        states
            .into_iter()
            .map(|(name, health)| (name, spelled(health))),
    );
    (
        is_healthy,
        json!({"status": if is_healthy { "ok" } else { "unhealthy" }, "jobs": states}),
    )
}

/// Listens at `address` for as long as the process runs.
pub(super) async fn serve(address: &str, jobs: Vec<Watched>, console: &Console) -> Result<()> {
    let listening = TcpListener::bind(address)
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = listening.map_err(|error| {
        Error::new(
            ErrorKind::Io,
            format!("cannot serve metrics at {address}: {error}."),
        )
        .with_hint("Give a free address, as in 127.0.0.1:9464.")
    })?;
    console.note(&format!("Serving http://{address}/metrics and /health."));
    let (jobs, mut clients) = (Arc::<[Watched]>::from(jobs), JoinSet::new());
    tokio::spawn(async move {
        loop {
            while clients.try_join_next().is_some() {}
            if clients.len() >= MAX_CLIENTS {
                clients.join_next().await;
            }
            match listener.accept().await {
                Ok((client, _)) => {
                    _ = clients.spawn(tokio::time::timeout(
                        PATIENCE,
                        answer(client, Arc::clone(&jobs)),
                    ))
                }
                // The process may be out of files for a moment.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(())
}

async fn answer(mut client: TcpStream, jobs: Arc<[Watched]>) -> std::io::Result<()> {
    const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
    let (mut bytes, mut bounded) = (Vec::new(), (&mut client).take(MAX_REQUEST_BYTES));
    let (method, path) = loop {
        let (has_more, mut headers) = (
            bounded.read_buf(&mut bytes).await? > 0,
            [httparse::EMPTY_HEADER; 64],
        );
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes) {
            Ok(httparse::Status::Partial) if has_more => {}
            Ok(httparse::Status::Complete(_)) => {
                break (
                    request.method.unwrap_or_default().to_owned(),
                    request.path.unwrap_or_default().to_owned(),
                );
            }
            _ => break Default::default(),
        }
    };
    let (status, kind, body) = match (method.as_str(), path.split('?').next().unwrap_or_default()) {
        ("GET" | "HEAD", "/metrics") => (
            "200 OK",
            TEXT,
            metrics(&jobs).map_err(std::io::Error::other)?,
        ),
        ("GET" | "HEAD", "/health") => {
            let (is_healthy, body) = health(&jobs);
            (
                if is_healthy {
                    "200 OK"
                } else {
                    "503 Service Unavailable"
                },
                "application/json",
                format!("{body}\n"),
            )
        }
        ("", _) => ("400 Bad Request", TEXT, String::new()),
        _ => (
            "404 Not Found",
            TEXT,
            "GET /metrics or /health\n".to_owned(),
        ),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client
        .write_all((head + if method == "HEAD" { "" } else { &body }).as_bytes())
        .await
}
