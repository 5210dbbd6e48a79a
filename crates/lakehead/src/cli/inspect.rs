//! `describe`, `partitions` and `history`.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{BooleanArray, UInt64Array};
use indicatif::{HumanBytes, HumanCount};
use lakehead_connector::{Result, Size, type_name};
use lakehead_planner::Table;
use serde_json::json;

use super::Stop;
use super::arguments::{self, Describe, DescribeFormat, Partitions};
use super::console::Console;
use super::output::{Format, for_output, printable, texts, write, write_batch};
use crate::{ErrorKind, PartitionSizes, Session};

/// The width of the largest partition's bar.
const BAR_CELLS: u128 = 30;

pub(super) async fn describe(
    session: &Session,
    flags: &Describe,
    console: &Console,
) -> Result<(), Stop> {
    let look = async {
        match session.partitions(&flags.table, None).await {
            Ok(PartitionSizes {
                table, keys, sizes, ..
            }) => Ok((table, Some(keys.num_rows()), sizes)),
            // A connector that lists no partitions still has columns.
            Err(error) if *error.kind() == ErrorKind::Unsupported => {
                let table = session.table(&flags.table).await?;
                if table.partitions(&[], session.context()).is_ok() {
                    return Err(error);
                }
                Ok((table, None, None))
            }
            Err(error) => Err(error),
        }
    };
    let (table, partitions, sizes) = console.watch(session.context(), look).await?;
    let facts = [
        table.details(),
        console.watch(session.context(), table.inspect()).await?,
    ]
    .concat();
    let description = Description {
        facts,
        partitions: partitions.filter(|_| !table.schema().keys().is_empty()),
        size: sizes.map(|sizes| sizes.into_iter().sum()),
        table,
    };
    match flags.format {
        DescribeFormat::Table => description.write_table(),
        DescribeFormat::Json => {
            let text = format!("{:#}", description.to_json());
            Ok(writeln!(io::stdout(), "{}", for_output(&text))?)
        }
    }
}

struct Description {
    table: Table,
    facts: Vec<(String, String)>,
    partitions: Option<usize>,
    size: Option<Size>,
}

impl Description {
    fn keys(&self) -> Vec<&str> {
        self.table
            .schema()
            .keys()
            .iter()
            .map(|key| key.name().as_str())
            .collect()
    }

    fn to_json(&self) -> serde_json::Value {
        let schema = self.table.schema();
        let columns = schema.columns().fields().iter().map(|column| {
            json!({"name": column.name(), "type": type_name(column.data_type()), "key": schema.is_key(column.name())})
        });
        let mut description = json!({
            "connector": self.table.connector(),
            "columns": columns.collect::<Vec<_>>(),
            "keys": self.keys(),
            "partitions": self.partitions,
            "files": self.size.map(|size| size.files),
            "bytes": self.size.map(|size| size.bytes),
        });
        for (label, value) in self.facts.clone() {
            description[label] = value.into();
        }
        description
    }

    fn write_table(&self) -> Result<(), Stop> {
        let mut facts = self.facts.clone();
        let mut add = |label: &str, value: Option<String>| {
            facts.extend(value.map(|text| (label.to_owned(), text)))
        };
        add(
            "keys",
            Some(self.keys().join(", ")).filter(|text| !text.is_empty()),
        );
        add(
            "partitions",
            self.partitions
                .map(|count| HumanCount(count as u64).to_string()),
        );
        add(
            "files",
            self.size.map(|size| HumanCount(size.files).to_string()),
        );
        add(
            "size",
            self.size.map(|size| HumanBytes(size.bytes).to_string()),
        );
        for (label, value) in facts {
            let line = format!("{label:<11} {value}");
            writeln!(io::stdout(), "{}", printable(&line))?;
        }
        let schema = self.table.schema();
        let columns = || schema.columns().fields().iter();
        let is_key: BooleanArray = columns()
            .map(|column| Some(schema.is_key(column.name())))
            .collect();
        let columns = [
            (
                "column",
                texts(columns().map(|column| column.name().clone())),
            ),
            (
                "type",
                texts(columns().map(|column| type_name(column.data_type()))),
            ),
            ("key", Arc::new(is_key)),
        ];
        write(Format::Table, columns)
    }
}

pub(super) async fn partitions(
    session: &Session,
    flags: &Partitions,
    console: &Console,
) -> Result<(), Stop> {
    let list = session.partitions(&flags.table, flags.condition.as_deref());
    let PartitionSizes { keys, sizes, .. } = console.watch(session.context(), list).await?;
    let names = keys
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.name().as_str());
    let mut columns: Vec<_> = names.zip(keys.columns().iter().cloned()).collect();
    if let Some(sizes) = sizes {
        let numbers =
            |of: fn(&Size) -> u64| Arc::new(sizes.iter().map(of).collect::<UInt64Array>());
        columns.push(("files", numbers(|size| size.files)));
        columns.push(("bytes", numbers(|size| size.bytes)));
        if flags.format == Format::Table {
            let largest = sizes.iter().map(|size| size.bytes).max().unwrap_or(0);
            columns.push((
                "size",
                texts(sizes.iter().map(|size| bar(size.bytes, largest))),
            ));
        }
    }
    write(flags.format, columns)
}

pub(super) async fn history(
    session: &Session,
    flags: &arguments::History,
    console: &Console,
) -> Result<(), Stop> {
    let versions = console
        .watch(
            session.context(),
            session.history(&flags.table, flags.limit),
        )
        .await?;
    write_batch(flags.format, &versions)
}

/// A bar in eighths of a cell. Only an empty partition has none.
fn bar(bytes: u64, largest: u64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (u128::from(bytes) * BAR_CELLS * 8).div_ceil(largest.max(1).into()) as usize;
    format!(
        "{:>10} {}{}",
        HumanBytes(bytes).to_string(),
        "█".repeat(eighths / 8),
        PARTS[eighths % 8]
    )
}
