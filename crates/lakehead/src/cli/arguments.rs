//! The commands and their flags.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
use lakehead_connector::Options;

use super::output::Format;
use crate::{Error, ErrorKind, Result};

/// SQL over partitioned tables that touches only the partitions it needs.
#[derive(Parser)]
#[command(name = "lakehead", version)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Command,

    /// The file that keeps named tables. The first statement that stores one creates it
    #[arg(
        long,
        value_name = "PATH",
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
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run SQL: an argument, a file, standard input, or at a prompt
    Sql(Sql),
    /// Show a table's columns, keys, format and size
    Describe(Describe),
    /// List a table's partitions, with the files and bytes of each
    Partitions(Partitions),
    /// Move a live table's fresh rows to its history, where other tools see them
    Tier(Upkeep),
    /// Merge a live table's small files, and remove what is past its retention
    Compact(Upkeep),
    /// Look for damage in a live table's log and history
    Check(Check),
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
pub(super) struct Describe {
    /// A path, an s3:// URL, or a name in the catalog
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
    /// A path, an s3:// URL, or a name in the catalog
    pub(super) table: String,

    /// List only the partitions that this SQL condition on the keys leaves
    #[arg(long = "where", value_name = "EXPR")]
    pub(super) condition: Option<String>,

    /// How to write rows
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(super) struct Upkeep {
    /// A path, an s3:// URL, or a name in the catalog
    pub(super) table: String,
}

#[derive(Args)]
pub(super) struct Check {
    /// A path, an s3:// URL, or a name in the catalog
    pub(super) table: String,

    /// Give up the rows of a log that is lost or damaged, and go on from history
    #[arg(long)]
    pub(super) reset_log: bool,

    /// Go on from history as it is, after another tool has broken its seam with the log
    #[arg(long, conflicts_with = "reset_log")]
    pub(super) accept_history: bool,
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
                match line.split_once('=') {
                    _ if line.is_empty() || line.starts_with('#') => {}
                    Some((name, value)) => options.set(name.trim(), value.trim()),
                    None => {
                        let problem =
                            format!("line {number} has no =. Write each option as name=value.");
                        return Err(Error::invalid(problem).at(path.display()));
                    }
                }
            }
        }
        for option in &self.options {
            let malformed =
                || Error::invalid("--option takes name=value, as in --option header=false");
            let (name, value) = option.split_once('=').ok_or_else(malformed)?;
            options.set(name, value);
        }
        Ok(options)
    }
}

impl Sql {
    pub(super) fn script(&self) -> Result<String> {
        self.query
            .clone()
            .map_or_else(|| read(self.file.as_deref()), Ok)
    }
}

/// The text of a file, or else of standard input.
fn read(path: Option<&Path>) -> Result<String> {
    let text = path.map_or_else(|| io::read_to_string(io::stdin()), std::fs::read_to_string);
    let text = text.map_err(|error| {
        let place = path.unwrap_or(Path::new("standard input")).display();
        Error::new(ErrorKind::Io, format!("cannot read {place}: {error}"))
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
