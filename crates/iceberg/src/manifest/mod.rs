//! A snapshot's manifest list, and the manifests that it names. The numbers are the format's field ids.

mod write;

pub(crate) use self::write::decimal_size;
use std::array::from_fn;
use std::sync::Arc;

use lakehead_connector::{Result, Statistics, Value};
use lakehead_formats::avro::{Datum, Output};

pub(crate) use self::write::{Listed, Measures};
use crate::avro::Container;
use crate::error::{unreadable, unsupported};
use crate::schema::FILE_PATH;
use crate::spec::{Level, Specs};
use crate::values::Primitive;
use crate::zone::Metrics;

/// What is known of a manifest before it is read.
#[derive(Default)]
pub(crate) struct Manifest {
    pub(crate) spelling: String,
    length: i64,
    /// Without a list, only the manifest itself says.
    pub(crate) spec: Option<i32>,
    pub(crate) has_deletes: bool,
    /// The snapshot that wrote it, and the sequence number of the entries that have none of their own.
    pub(crate) snapshot: Option<i64>,
    sequence: i64,
    least_sequence: i64,
    /// How many of its files have each [`Status`], and how many rows those have. Version 1 need not say.
    pub(crate) counts: [Option<u64>; 3],
    rows: [Option<u64>; 3],
    /// The values of each level of its spec, or of none.
    pub(crate) partitions: Vec<Statistics>,
    /// The same as the list has them.
    summaries: Output,
}

/// What the snapshot that wrote a manifest did to a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Existing,
    Added,
    Deleted,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    Data,
    Positions,
    Equalities,
}

/// A file in a manifest.
pub(crate) struct Entry<'a> {
    pub(crate) status: Status,
    /// The snapshot that gave it that.
    snapshot: Option<i64>,
    pub(crate) content: Content,
    pub(crate) spelling: &'a str,
    pub(crate) size: u64,
    format: &'a str,
    is_encrypted: bool,
    /// Deletes apply only to rows that are not later.
    pub(crate) sequence: i64,
    file_sequence: Option<i64>,
    pub(crate) spec: i32,
    pub(crate) levels: &'a [Level],
    /// The value of each level, unless that tells nothing.
    pub(crate) partition: Vec<Option<Value>>,
    file: Datum<'a>,
    tuple: Datum<'a>,
    pub(crate) metrics: Metrics<'a>,
    pub(crate) equality_ids: Datum<'a>,
    referenced: Option<&'a str>,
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

    /// How many of its files are a part of the snapshot.
    pub(crate) fn files(&self) -> Option<u64> {
        self.counts[Status::Existing as usize]?.checked_add(self.counts[Status::Added as usize]?)
    }

    /// Whether it may have entries with this status.
    pub(crate) fn may_have(&self, status: Status) -> bool {
        self.counts[status as usize] != Some(0)
    }

    /// Whether a list of version 2 can name it as it is.
    pub(crate) fn is_counted(&self) -> bool {
        self.snapshot.is_some() && self.counts.iter().chain(&self.rows).all(Option::is_some)
    }

    /// Those of a manifest list.
    pub(crate) fn list(bytes: &[u8], specs: &Specs) -> Result<Vec<Arc<Self>>> {
        let mut manifests = Vec::new();
        Container::open(bytes)?.read(|record| {
            let [
                path,
                length,
                spec,
                content,
                sequence,
                least_sequence,
                snapshot,
                summaries,
                key,
                counts @ ..,
            ] = record.get([
                500, 501, 502, 517, 515, 516, 503, 507, 519, 505, 504, 506, 513, 512, 514,
            ]);
            if !key.is_null() {
                return Err(unsupported("its manifests are encrypted"));
            }
            let (path, spec) = path
                .text()
                .zip(spec.integer())
                .ok_or_else(|| unreadable("a manifest has no path or no partition spec"))?;
            let parts = || {
                summaries
                    .items()
                    .map(|summary| summary.get([509, 518, 510, 511]))
            };
            let mut copied = Output::default();
            copied.optional((!summaries.is_null()).then(parts), |output, parts| {
                output.array(parts, |output, [has_null, has_nan, lower, upper]| {
                    output
                        .raw(&[has_null.boolean().unwrap_or(true).into()])
                        .copy(has_nan)
                        .copy(lower)
                        .copy(upper)
                })
            });
            manifests.push(Arc::new(Self {
                spelling: path.to_owned(),
                length: length.integer().unwrap_or(0),
                spec: Some(spec),
                has_deletes: content.integer().unwrap_or(0) != 0,
                snapshot: snapshot.integer(),
                sequence: sequence.integer().unwrap_or(0),
                least_sequence: least_sequence.integer().unwrap_or(0),
                counts: from_fn(|status| counts[status].integer()),
                rows: from_fn(|status| counts[3 + status].integer()),
                partitions: levels(specs, spec)?
                    .iter()
                    .zip(parts())
                    .map(summarized)
                    .collect(),
                summaries: copied,
            }));
            Ok(())
        })?;
        Ok(manifests)
    }

    /// Gives `each` the entries in its `bytes`, also those that only record a removal.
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
            let entry = Entry::new(record, self, spec, levels);
            count += u64::from(entry.as_ref().is_some_and(Entry::is_live));
            let entry = entry.filter(|entry| (entry.content != Content::Data) == self.has_deletes);
            each(entry.ok_or_else(|| unreadable("an entry breaks the format"))?)
        })?;
        match self.files() {
            Some(listed) if listed > count => Err(unreadable(format_args!(
                "it has {count} files, and its list says {listed}"
            ))),
            _ => Ok(()),
        }
    }
}

fn levels(specs: &Specs, id: i32) -> Result<&[Level]> {
    let levels = specs.get(&id).map(Vec::as_slice);
    levels.ok_or_else(|| unreadable(format_args!("the table lacks its partition spec {id}")))
}

/// What a manifest list says of a level's values in one manifest.
fn summarized((level, [has_null, has_nan, lower, upper]): (&Level, [Datum<'_>; 4])) -> Statistics {
    let bound = |bound: Datum<'_>| level.result?.of_bytes(bound.bytes()?);
    let mut known = Statistics::between(bound(lower).into(), bound(upper).into());
    known.may_hold_null = has_null.boolean().unwrap_or(true);
    known.may_hold_nan = has_nan.boolean().unwrap_or(true);
    known
}

impl<'a> Entry<'a> {
    fn new(record: Datum<'a>, manifest: &Manifest, spec: i32, levels: &'a [Level]) -> Option<Self> {
        let [status, snapshot, sequence, file_sequence, file] = record.get([0, 1, 3, 4, 2]);
        let status =
            *[Status::Existing, Status::Added, Status::Deleted].get(status.integer::<usize>()?)?;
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
            status,
            snapshot: snapshot.integer().or(manifest.snapshot),
            file_sequence: file_sequence
                .integer()
                .or((status == Status::Added).then_some(manifest.sequence)),
            file,
            content: *[Content::Data, Content::Positions, Content::Equalities]
                .get(content.integer::<usize>().unwrap_or(0))?,
            spelling: path.text()?,
            size: size.integer()?,
            format: format.text()?,
            is_encrypted: !key.is_null(),
            sequence: sequence.integer().unwrap_or(manifest.sequence),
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

    /// Whether its file is a part of the snapshot.
    pub(crate) fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }

    /// The one data file that it deletes positions from, if it says.
    pub(crate) fn only_file(&self) -> Option<String> {
        let bounds = self.metrics.of(FILE_PATH, Primitive::String);
        match (self.referenced, bounds.min, bounds.max) {
            _ if self.content != Content::Positions => None,
            (Some(spelling), ..) => Some(spelling.to_owned()),
            (None, Value::Text(least), Value::Text(greatest)) if least == greatest => Some(least),
            _ => None,
        }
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
        levels.filter_map(|(level, value)| level.identity().zip(value.as_ref()))
    }
}
