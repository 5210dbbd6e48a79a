//! The commands and their flags.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use clap::{Args, Parser, Subcommand, ValueEnum};
use lakehead_connector::{Options, Start};

use super::console::LogFormat;
use super::examples;
use super::output::Format;
use crate::{Error, ErrorKind, Result};

/// SQL over partitioned tables that touches only the partitions it needs.
#[derive(Parser)]
#[command(name = "lakehead", version, after_help = examples::OVERVIEW)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Command,

    /// The file that keeps named tables, which the first statement that stores one creates. Or a catalog's URL: https://…, glue:// or thrift://…
    #[arg(
        long,
        value_name = "PATH",
        hide_env_values = true,
        env = "LAKEHEAD_CATALOG",
        default_value = "lakehead.db",
        global = true,
        display_order = 99
    )]
    pub(super) catalog: PathBuf,

    /// Set an option for every table, as OPTIONS does in SQL. May be repeated
    #[arg(
        long = "option",
        value_name = "K=V",
        global = true,
        display_order = 100
    )]
    options: Vec<String>,

    /// Read options from a file, one K=V to a line
    #[arg(long, value_name = "FILE", global = true, display_order = 101)]
    options_file: Option<PathBuf>,

    /// What one query may hold before it spills to disk, as in 8GB [default: half the memory]
    #[arg(
        long,
        value_name = "SIZE",
        env = "LAKEHEAD_MEMORY_LIMIT",
        global = true,
        display_order = 102
    )]
    pub(super) memory_limit: Option<String>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run SQL: an argument, a file, standard input, or at a prompt
    #[command(after_help = examples::SQL)]
    Sql(Sql),
    /// Find the tables in a folder and below it, with their formats
    #[command(after_help = examples::LS)]
    Ls(Ls),

    /// Show a table's columns, partition columns, format and size
    #[command(after_help = examples::DESCRIBE)]
    Describe(Describe),
    /// List a table's partitions, with the files and bytes of each
    #[command(after_help = examples::PARTITIONS)]
    Partitions(Partitions),
    /// Land files, a Kafka topic, a PostgreSQL table or another table in a table, exactly once
    #[command(after_help = examples::INGEST)]
    Ingest(Box<Ingest>),
    /// Run the jobs of a file in one process, and start any again that fails
    #[command(after_help = examples::RUN)]
    Run(Run),
    /// Show the last rows of a live, Delta or Iceberg table, and those that come
    #[command(after_help = examples::TAIL)]
    Tail(Tail),
    /// Move a live table's log rows to its history, where other tools see them
    Tier(Named),
    /// Merge the small files of a Delta, Iceberg or live table
    Compact(Named),
    /// Remove the files that a Delta, Iceberg or live table no longer needs
    #[command(after_help = examples::VACUUM)]
    Vacuum(Vacuum),
    /// List the versions of a Delta, Iceberg or live table, newest first
    #[command(after_help = examples::HISTORY)]
    History(History),
    /// Look for damage in a live table's log and history
    Check(Check),
    /// Print the script that completes commands and flags in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(super) struct Sql {
    /// Statements, parted by semicolons. Name a table by its path: FROM 'sales/'
    #[arg(value_parser = query, allow_hyphen_values = true)]
    pub(super) query: Option<String>,

    /// Read the statements from a file
    #[arg(short, long, conflicts_with = "query")]
    pub(super) file: Option<PathBuf>,

    /// How to write rows
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,

    /// After each query, show what was read and what was skipped
    #[arg(long)]
    pub(super) stats: bool,
}

#[derive(Args)]
pub(super) struct Ls {
    /// A folder, or a cloud's URL
    #[arg(default_value = ".")]
    pub(super) path: String,

    /// How many folders down to look
    #[arg(long, default_value_t = 6)]
    pub(super) depth: usize,

    /// How to write rows
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(super) struct Describe {
    /// A path, a cloud's URL, or a name in a catalog
    pub(super) table: String,

    /// How to write the description
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: DescribeFormat,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum DescribeFormat {
    #[default]
    Table,
    Json,
}

#[derive(Args)]
pub(super) struct Partitions {
    /// A path, a cloud's URL, or a name in a catalog
    pub(super) table: String,

    /// List only the partitions that this SQL condition on the partition columns leaves
    #[arg(long = "where", value_name = "EXPR")]
    pub(super) condition: Option<String>,

    /// How to write rows
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(super) struct Ingest {
    /// A file, a folder, a glob, s3://…, kafka://HOST:PORT/TOPIC, postgres://USER@HOST/DATABASE?table=NAME, a live, Delta or Iceberg table, or - for standard input
    pub(super) source: String,

    /// A path, a cloud's URL, or a name in a catalog. It is made if it is missing
    pub(super) table: String,

    /// The partition columns of a new table. Iceberg also takes transforms, such as day(ts)
    #[arg(long, value_name = "K1,K2", value_delimiter = ',')]
    pub(super) partition_by: Vec<String>,

    /// The primary key of a new live table. A record then takes the place of the row with its key
    #[arg(long, value_name = "K1,K2", value_delimiter = ',')]
    pub(super) primary_key: Vec<String>,

    /// A query on the table `source` that works row by row
    #[arg(long, value_name = "SQL")]
    pub(super) select: Option<String>,

    /// The types of the source's columns, as in 'id BIGINT, at TIMESTAMP'. Any others are inferred
    #[arg(long, value_name = "COLUMNS")]
    pub(super) schema: Option<String>,

    /// The source's format [default: what a file's name says, or else jsonl]
    #[arg(long, value_name = "FORMAT", value_parser = SOURCE_FORMATS)]
    pub(super) from: Option<String>,

    /// The format of a new table [default: live]
    #[arg(long, value_enum, value_name = "FORMAT")]
    pub(super) to: Option<Destination>,

    /// Keep running, and land records as they come
    #[arg(short, long)]
    pub(super) follow: bool,

    /// Set bad records aside in this file, and go on
    #[arg(long, value_name = "FILE")]
    pub(super) rejects: Option<PathBuf>,

    /// The name under which the table keeps the stream's position [default: the source's location]
    #[arg(long)]
    pub(super) name: Option<String>,

    /// Where a new stream starts, or one whose position has expired: earliest, latest, or for a topic a time [default: earliest, for a new one]
    #[arg(long, value_name = "WHERE", value_parser = start)]
    pub(super) start: Option<Start>,

    /// The least time between commits [default: 50ms for a live table, 5s for any other]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(super) every: Option<Duration>,
    #[command(flatten)]
    pub(super) service: Service,
}

pub(super) const SOURCE_FORMATS: [&str; 9] = [
    "jsonl",
    "json",
    "csv",
    "text",
    "avro",
    "protobuf",
    "json-schema",
    "debezium",
    "rejects",
];

#[derive(Args)]
pub(super) struct Run {
    /// The file of jobs, in TOML
    pub(super) file: PathBuf,
    /// Open each source and plan each job, and land nothing
    #[arg(long)]
    pub(super) check: bool,
    #[command(flatten)]
    pub(super) service: Service,
}

/// What a process that runs unattended tells of itself.
#[derive(Args, Default)]
pub(super) struct Service {
    /// Serve /metrics and /health at this address, as in 127.0.0.1:9464
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) metrics: Option<String>,
    /// How to write log lines, each with its time and level [default: text, unless standard error is a terminal]
    #[arg(long, value_enum, value_name = "FORMAT")]
    pub(super) log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Destination {
    Live,
    Delta,
    Iceberg,
    Parquet,
    Orc,
}

#[derive(Args)]
pub(super) struct Tail {
    /// A path, a cloud's URL, or a name in a catalog
    pub(super) table: String,

    /// Keep running, and show rows as they come
    #[arg(short, long)]
    pub(super) follow: bool,

    /// Show inserts, updates and deletes, each with its _change_type
    #[arg(long)]
    pub(super) changes: bool,

    /// Show only the rows that meet this SQL condition
    #[arg(long = "where", value_name = "EXPR")]
    pub(super) condition: Option<String>,

    /// How many of the rows that are there to show
    #[arg(short = 'n', long, default_value_t = 10)]
    pub(super) rows: usize,

    /// Show all the rows that are there
    #[arg(long, conflicts_with = "rows")]
    pub(super) all: bool,

    /// How to write rows
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(super) struct Named {
    /// A path, a cloud's URL, or a name in a catalog
    pub(super) table: String,
}

#[derive(Args)]
pub(super) struct Vacuum {
    /// A path, a cloud's URL, or a name in a catalog
    pub(super) table: String,
    /// Keep the files of versions this recent, as in 36h [default: the table's retention, or 7d]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(super) retain: Option<Duration>,
    /// List the files, and remove none
    #[arg(long)]
    pub(super) dry_run: bool,
}

#[derive(Args)]
pub(super) struct History {
    /// A path, a cloud's URL, or a name in a catalog
    pub(super) table: String,
    /// Show only this many
    #[arg(short = 'n', long)]
    pub(super) limit: Option<usize>,
    /// How to write rows
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(super) struct Check {
    /// A path, a cloud's URL, or a name in a catalog
    pub(super) table: String,

    /// Give up the rows of a log that is lost or damaged, and go on from history
    #[arg(long)]
    pub(super) reset_log: bool,

    /// Go on from history as it is, after another tool has broken its tiered offset
    #[arg(long, conflicts_with = "reset_log")]
    pub(super) accept_history: bool,
}

pub(super) fn start(text: &str) -> Result<Start, &'static str> {
    match text {
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        _ => string_to_datetime(&chrono::Utc, text)
            .map(|time| Start::At(time.into()))
            .map_err(|_| "it must be earliest, latest, or a time such as 2026-01-31T08:00:00Z"),
    }
}

pub(super) fn time(text: &str) -> Result<Duration, &'static str> {
    let mut options = Options::default();
    options.set("time", text);
    options
        .time("time")
        .ok()
        .flatten()
        .ok_or("it must be a time such as 200ms, 30s, 10m, 12h or 7d")
}

/// A query may open with a `--` comment, and a mistyped flag must not pass for one.
fn query(text: &str) -> Result<String, &'static str> {
    match text.starts_with('-') && !text.contains('\n') {
        true => Err("there is no such flag"),
        false => Ok(text.to_owned()),
    }
}

impl Arguments {
    /// The options from the file, and over them those from flags. Values may be secrets, so no
    /// error repeats one.
    pub(super) fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        if let Some(path) = &self.options_file {
            for (line, number) in read(Some(path))?.lines().map(str::trim).zip(1..) {
                match option(line) {
                    _ if line.is_empty() || line.starts_with('#') => {}
                    Some((name, value)) => options.set(name, value.trim()),
                    None => {
                        let problem =
                            format!("line {number} is not an option. Write each as name=value.");
                        return Err(Error::invalid(problem).at(path.display()));
                    }
                }
            }
        }
        for flag in &self.options {
            let malformed =
                || Error::invalid("--option takes name=value, as in --option header=false");
            let (name, value) = option(flag).ok_or_else(malformed)?;
            options.set(name, value);
        }
        Ok(options)
    }
}

/// The parts of `name=value`. Errors repeat a name, so `password: abc==` must not pass for one.
fn option(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let is_plain = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    let name = name.trim();
    name.chars().all(is_plain).then_some((name, value))
}

impl Sql {
    pub(super) fn script(&self) -> Result<String> {
        self.query
            .clone()
            .map_or_else(|| read(self.file.as_deref()), Ok)
    }
}

/// The text of a file, or else of standard input.
pub(super) fn read(path: Option<&Path>) -> Result<String> {
    let text = path.map_or_else(|| io::read_to_string(io::stdin()), std::fs::read_to_string);
    let text = text.map_err(|error| {
        let place = path.unwrap_or(Path::new("standard input")).display();
        Error::new(ErrorKind::Io, format!("cannot read {place}: {error}"))
    })?;
    let text = text.trim_start_matches('\u{feff}');
    // Where lines end in CR alone, the first comment would swallow the rest.
    Ok(match text.contains('\n') {
        true => text.to_owned(),
        false => text.replace('\r', "\n"),
    })
}
