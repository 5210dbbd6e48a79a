//! A snapshot's manifest list, and the manifests that it names. The numbers are the format's field ids.

use std::collections::HashMap;
use std::sync::Arc;

use lakehead_connector::{Result, Statistics, Value};

use crate::avro::{Container, Datum};
use crate::error::{unreadable, unsupported};
use crate::transform::Transform;
use crate::zone::{Level, Metrics};

/// The levels of each partition spec, by its id.
pub(crate) type Specs = HashMap<i32, Arc<[Level]>>;

/// What is known of a manifest before it is read.
#[derive(Default)]
pub(crate) struct Manifest {
    pub(crate) spelling: String,
    /// Without a list, only the manifest itself says.
    pub(crate) spec: Option<i32>,
    pub(crate) has_deletes: bool,
    /// That of the entries that have none of their own.
    sequence: i64,
    /// How many of its files are a part of the snapshot.
    pub(crate) files: Option<u64>,
    /// The values of each level of its spec, or of none.
    pub(crate) partitions: Vec<Statistics>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    Data,
    Positions,
    Equalities,
}

/// A file that is a part of the snapshot.
pub(crate) struct Entry<'a> {
    pub(crate) content: Content,
    pub(crate) spelling: &'a str,
    pub(crate) size: u64,
    format: &'a str,
    is_encrypted: bool,
    /// Deletes apply only to rows that are not later.
    pub(crate) sequence: i64,
    pub(crate) spec: i32,
    pub(crate) levels: &'a [Level],
    /// The value of each level, unless that tells nothing.
    pub(crate) partition: Vec<Option<Value>>,
    tuple: Datum<'a>,
    pub(crate) metrics: Metrics<'a>,
    pub(crate) equality_ids: Datum<'a>,
    /// The one data file that it deletes from.
    pub(crate) referenced: Option<&'a str>,
    /// The offset and the length of a deletion vector.
    pub(crate) vector: Option<(u64, u64)>,
}

/// Equal for files that have the same spec, and the same value at each of its levels.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PartitionKey(i32, Vec<Option<Vec<u8>>>);

impl Manifest {
    /// One that the metadata file itself names.
    pub(crate) fn unlisted(spelling: &str) -> Self {
        Self {
            spelling: spelling.to_owned(),
            ..Self::default()
        }
    }

    /// Those of a manifest list.
    pub(crate) fn list(bytes: &[u8], specs: &Specs) -> Result<Vec<Self>> {
        let mut manifests = Vec::new();
        Container::open(bytes)?.read(|record| {
            let [
                path,
                spec,
                content,
                sequence,
                added,
                existing,
                summaries,
                key,
            ] = record.get([500, 502, 517, 515, 504, 505, 507, 519]);
            if !key.is_null() {
                return Err(unsupported("its manifests are encrypted"));
            }
            let (path, spec) = path
                .text()
                .zip(spec.integer())
                .ok_or_else(|| unreadable("a manifest has no path or no partition spec"))?;
            let summaries = levels(specs, spec)?.iter().zip(summaries.items());
            manifests.push(Self {
                spelling: path.to_owned(),
                spec: Some(spec),
                has_deletes: content.integer().unwrap_or(0) != 0,
                sequence: sequence.integer().unwrap_or(0),
                files: added
                    .integer::<u64>()
                    .zip(existing.integer::<u64>())
                    .map(|(added, existing)| added + existing),
                partitions: summaries
                    .map(|(level, summary)| level.summarized(summary))
                    .collect(),
            });
            Ok(())
        })?;
        Ok(manifests)
    }

    /// Gives `each` the entries in its `bytes`, less those that only record a removal.
    pub(crate) fn read(
        &self,
        bytes: &[u8],
        specs: &Specs,
        mut each: impl FnMut(Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        let container = Container::open(bytes)?;
        let spec = self
            .spec
            .or_else(|| container.note("partition-spec-id")?.parse().ok())
            .unwrap_or(0);
        let (levels, mut count) = (levels(specs, spec)?, 0);
        container.read(|record| {
            let [status, sequence, file] = record.get([0, 3, 2]);
            match status.integer() {
                Some(0 | 1) => count += 1,
                Some(2) => return Ok(()),
                _ => return Err(unreadable("an entry has no status")),
            }
            let entry = Entry::new(
                file,
                sequence.integer().unwrap_or(self.sequence),
                spec,
                levels,
            );
            let entry = entry.filter(|entry| (entry.content != Content::Data) == self.has_deletes);
            each(entry.ok_or_else(|| unreadable("an entry breaks the format"))?)
        })?;
        match self.files {
            Some(listed) if listed > count => Err(unreadable(format_args!(
                "it has {count} files, and its list says {listed}"
            ))),
            _ => Ok(()),
        }
    }
}

fn levels(specs: &Specs, id: i32) -> Result<&[Level]> {
    let levels = specs.get(&id).map(Arc::as_ref);
    levels.ok_or_else(|| unreadable(format_args!("the table lacks its partition spec {id}")))
}

impl<'a> Entry<'a> {
    fn new(file: Datum<'a>, sequence: i64, spec: i32, levels: &'a [Level]) -> Option<Self> {
        let [
            content,
            path,
            format,
            tuple,
            rows,
            size,
            nulls,
            nans,
            lower,
            upper,
            key,
            equality_ids,
            referenced,
            offset,
            length,
        ] = file.get([
            134, 100, 101, 102, 103, 104, 110, 137, 125, 128, 131, 135, 143, 144, 145,
        ]);
        let mut values = tuple.fields().map(|(_, value)| value);
        let partition = levels
            .iter()
            .map(|level| match (level.result, values.next()) {
                (Some(kind), value) => kind.of_datum(value?).map(Some),
                (None, _) => Some(None),
            });
        Some(Self {
            content: *[Content::Data, Content::Positions, Content::Equalities]
                .get(content.integer::<usize>().unwrap_or(0))?,
            spelling: path.text()?,
            size: size.integer()?,
            format: format.text()?,
            is_encrypted: !key.is_null(),
            sequence,
            spec,
            levels,
            partition: partition.collect::<Option<_>>()?,
            tuple,
            metrics: Metrics {
                rows: rows.integer()?,
                nulls,
                nans,
                lower,
                upper,
            },
            equality_ids,
            referenced: referenced.text(),
            vector: offset.integer().zip(length.integer()),
        })
    }

    /// Refuses a file that Lakehead cannot read.
    pub(crate) fn check(&self) -> Result<()> {
        let expected = if self.vector.is_some() {
            "puffin"
        } else {
            "parquet"
        };
        match self.format.eq_ignore_ascii_case(expected) {
            _ if self.is_encrypted => {
                Err(unsupported(format_args!("{} is encrypted", self.spelling)))
            }
            false => Err(unsupported(format_args!(
                "{} is a file of an Iceberg table in the format {}",
                self.spelling, self.format
            ))),
            true => Ok(()),
        }
    }

    pub(crate) fn partition_key(&self) -> PartitionKey {
        let bytes = |(value, (_, datum)): (&Option<Value>, (_, Datum<'_>))| match value {
            // These have other bytes once their column is promoted.
            Some(Value::Float(float)) => Some(
                if float.is_nan() { f64::NAN } else { *float }
                    .to_le_bytes()
                    .into(),
            ),
            Some(Value::Decimal(digits)) => Some(digits.to_le_bytes().into()),
            _ => datum
                .integer()
                .map(|number: i64| number.to_le_bytes().into())
                .or(datum.bytes().map(Vec::from)),
        };
        PartitionKey(
            self.spec,
            self.partition
                .iter()
                .zip(self.tuple.fields())
                .map(bytes)
                .collect(),
        )
    }

    /// The values of the columns that are its partition's as they are, by the columns' ids.
    pub(crate) fn identities(&self) -> impl Iterator<Item = (i32, &Value)> {
        let levels = self.levels.iter().zip(&self.partition);
        levels
            .filter(|(level, _)| level.transform == Transform::Identity)
            .filter_map(|(level, value)| level.source.zip(value.as_ref()))
    }
}
