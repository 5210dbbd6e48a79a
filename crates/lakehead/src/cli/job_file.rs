//! A file of jobs, each with the flags of `ingest`. Its values may be secrets, so no error repeats one.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use lakehead_connector::Options;
use serde::Deserialize;
use serde_json::Value as Json;

use super::arguments::{self, Destination, SOURCE_FORMATS, Service};
use crate::{Error, Result};

pub(super) struct JobFile {
    pub(super) metrics: Option<String>,
    pub(super) jobs: Vec<Job>,
}

pub(super) struct Job {
    /// What logs and metrics call it.
    pub(super) name: String,
    pub(super) flags: arguments::Ingest,
    pub(super) options: Options,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    metrics: Option<String>,
    #[serde(default)]
    options: BTreeMap<String, Json>,
    #[serde(default)]
    job: Vec<WrittenJob>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenJob {
    name: Option<String>,
    source: String,
    table: String,
    #[serde(default)]
    partition_by: Vec<String>,
    #[serde(default)]
    primary_key: Vec<String>,
    select: Option<String>,
    schema: Option<String>,
    from: Option<String>,
    to: Option<String>,
    follow: Option<bool>,
    rejects: Option<String>,
    /// The flag `--name`.
    stream: Option<String>,
    start: Option<String>,
    every: Option<String>,
    #[serde(default)]
    options: BTreeMap<String, Json>,
}

impl JobFile {
    /// Each job's options are `defaults`, then those of the file, and then its own.
    pub(super) fn read(path: &Path, defaults: Options) -> Result<Self> {
        Self::parse(&arguments::read(Some(path))?, defaults)
            .map_err(|error| error.at(path.display()))
    }

    fn parse(text: &str, mut defaults: Options) -> Result<Self> {
        let written: Written = toml::from_str(text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let problem = error.message().trim_end();
            // The parser quotes a value that has the wrong type.
            let problem = problem
                .strip_prefix("invalid type")
                .and_then(|rest| rest.rsplit_once(", "))
                .map_or(problem, |(_, expected)| expected);
            let hint = match problem {
                _ if problem.starts_with("cannot extend") => {
                    ". Put a name that has dots in quotes, as in \"schema_registry.password\""
                }
                "expected a sequence" => ". Start a job with [[job]], and write a list as [\"id\"]",
                "expected a string" => ". Put it in quotes",
                _ => "",
            };
            Error::invalid(format!("{problem}{hint}")).at(format_args!(
                "line {}",
                before.split(|&byte| byte == b'\n').count()
            ))
        })?;
        add_options(&mut defaults, "", written.options)?;
        let (mut jobs, mut names) = (Vec::new(), HashSet::new());
        for (job, number) in written.job.into_iter().zip(1..) {
            let job = job
                .resolve(defaults.clone())
                .map_err(|error| error.at(format_args!("job {number}")))?;
            if !names.insert(job.name.clone()) {
                return Err(Error::invalid(format!("two jobs are called {}.", job.name))
                    .with_hint("Give each a name of its own."));
            }
            jobs.push(job);
        }
        if jobs.is_empty() {
            return Err(Error::invalid("it has no job.")
                .with_hint("Start each with [[job]], and give it a source and a table."));
        }
        Ok(Self {
            metrics: written.metrics.as_deref().map(expand).transpose()?,
            jobs,
        })
    }
}

impl WrittenJob {
    fn resolve(self, mut options: Options) -> Result<Job> {
        fn parsed<T, E: std::fmt::Display>(
            name: &str,
            text: Option<String>,
            parse: impl Fn(&str) -> Result<T, E>,
        ) -> Result<Option<T>> {
            text.map(|text| {
                parse(&expand(&text)?)
                    .map_err(|problem| Error::invalid(problem.to_string()).at(name))
            })
            .transpose()
        }
        let format = |name: &str| {
            SOURCE_FORMATS
                .contains(&name)
                .then(|| name.to_owned())
                .ok_or_else(|| format!("it must be one of {}", SOURCE_FORMATS.join(", ")))
        };
        let destination = |name: &str| {
            Destination::from_str(name, true)
                .map_err(|_| "it must be live, delta, iceberg, parquet or orc")
        };
        add_options(&mut options, "", self.options)?;
        let flags = arguments::Ingest {
            source: expand(&self.source)?,
            table: expand(&self.table)?,
            partition_by: self.partition_by,
            primary_key: self.primary_key,
            select: self.select,
            schema: self.schema,
            from: parsed("from", self.from, format)?,
            to: parsed("to", self.to, destination)?,
            follow: self.follow.unwrap_or(true),
            rejects: self
                .rejects
                .as_deref()
                .map(expand)
                .transpose()?
                .map(PathBuf::from),
            name: self.stream,
            start: parsed("start", self.start, arguments::start)?,
            every: parsed("every", self.every, arguments::time)?,
            service: Service::default(),
        };
        if flags.source == "-" {
            return Err(
                Error::invalid("standard input cannot be read again after a failure.")
                    .with_hint("Use lakehead ingest."),
            );
        }
        Ok(Job {
            name: self
                .name
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| flags.table.trim_end_matches('/').to_owned()),
            flags,
            options,
        })
    }
}

/// TOML makes tables of a name such as `kafka.sasl.username`, unless it is in quotes.
fn add_options(
    options: &mut Options,
    prefix: &str,
    written: impl IntoIterator<Item = (String, Json)>,
) -> Result<()> {
    for (name, value) in written {
        let name = format!("{prefix}{name}");
        match value {
            Json::Object(inner) => add_options(options, &format!("{name}."), inner)?,
            Json::String(text) => {
                options.set(&name, expand(&text).map_err(|error| error.at(&name))?)
            }
            Json::Bool(_) | Json::Number(_) => options.set(&name, value.to_string()),
            Json::Null | Json::Array(_) => {
                return Err(Error::invalid(format!(
                    "the option {name} must be text, a number, true or false"
                )));
            }
        }
    }
    Ok(())
}

/// `text` with the value of the variable in place of each `${NAME}`. `$${` stands for `${` itself.
fn expand(text: &str) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded += &format!("{before}${{");
            rest = after;
            continue;
        }
        let is_name = |(name, _): &(&str, &str)| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let name;
        (name, rest) = after.split_once('}').filter(is_name).ok_or_else(|| {
            Error::invalid("a variable is written ${NAME}, and those two signs themselves $${")
        })?;
        let value = std::env::var(name)
            .map_err(|_| Error::invalid(format!("the variable {name} is not set")))?;
        expanded += &format!("{before}{value}");
    }
    Ok(expanded + rest)
}
