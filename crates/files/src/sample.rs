//! Learns from a table's folders and files what its definition leaves open.

use std::cmp::Reverse;

use arrow::datatypes::DataType;
use lakehead_connector::{Error, ErrorKind, ReadContext, Result, same_name};
use lakehead_formats::{FileOptions, FileSchema, Format, ListedFile, Naming, widen_key};
use lakehead_table::hive::Segment;

use crate::tree::{Candidate, Listing, Tree};

/// The least that is read of a text file to infer its columns.
pub(crate) const MIN_TEXT_BYTES: u64 = 1 << 20;
/// The most files in a wide sample, and the most damaged ones that a small sample passes over.
pub(crate) const MAX_FILES: usize = 100;

/// The partition columns on the way to some folder, each typed by all the siblings that were listed.
#[derive(Clone, Default)]
pub(crate) struct Keys(pub(crate) Vec<(String, DataType)>);

impl Keys {
    /// Takes in a listing at `depth`. If no partition column is known there, `segment` names it.
    fn observe(&mut self, depth: usize, segment: &Segment, listing: &Listing) {
        if depth == self.0.len() && !self.0.iter().any(|(name, _)| same_name(name, &segment.key)) {
            self.0.push((segment.key.clone(), DataType::Null));
        }
        if let Some((name, data_type)) = self.0.get_mut(depth) {
            let siblings = listing
                .partitions
                .iter()
                .filter(|(segment, _)| same_name(&segment.key, name));
            *data_type = widen_key(
                data_type,
                siblings.filter_map(|(segment, _)| segment.evidence()),
            );
        }
    }
}

/// What one descent found.
#[derive(Default)]
pub(crate) struct Sample {
    pub(crate) keys: Keys,
    /// The name of the file that it ended at, and its schema if that was read.
    pub(crate) naming: Option<Naming>,
    pub(crate) schema: Option<FileSchema>,
    /// That file, and the table's bytes if all its folders are like those on the way there.
    pub(crate) found: Option<(ListedFile, u64)>,
    /// Whether the table has no other file.
    is_whole: bool,
    pub(crate) siblings: Siblings,
}

/// For each partition column, the folders that one descent saw on its level, with their names.
pub(crate) type Siblings = Vec<Vec<(Segment, String)>>;

/// A sampled file, and what it suggests for its table.
#[derive(Clone)]
pub(crate) struct Extent {
    pub(crate) file: ListedFile,
    /// Whether the table has no other file.
    pub(crate) is_whole: bool,
    pub(crate) rows: u64,
}

impl Sample {
    pub(crate) fn extent(&self) -> Option<Extent> {
        let (file, bytes) = self.found.clone()?;
        let rows = self.schema.as_ref()?.rows_in(bytes, file.stamp.size);
        Some(Extent {
            file,
            is_whole: self.is_whole,
            rows,
        })
    }
}

/// Descends through the last folder of each level to one file, and backs up past whatever is
/// empty or damaged. The file is opened only if `options` are given to read it with.
pub(crate) async fn descend(
    tree: &Tree,
    options: Option<&FileOptions>,
    cx: &ReadContext,
) -> Result<Sample> {
    enum Step {
        /// A folder, and how many like it the table seems to have.
        List(String, u64),
        /// A file, and the bytes that the table seems to have.
        Open(Candidate, u64),
    }
    let mut steps = vec![(Step::List(tree.root.folder.clone(), 1), Keys::default())];
    let (mut empty, mut failures) = (None, Vec::new());
    let (mut siblings, mut is_whole) = (Siblings::new(), true);
    while failures.len() < MAX_FILES
        && let Some((step, keys)) = steps.pop()
    {
        let (file, bytes) = match step {
            Step::Open(file, bytes) => (file, bytes),
            Step::List(folder, alike) => {
                let mut listing = match list(tree, folder.clone(), cx).await {
                    Ok(listing) => listing,
                    Err(error)
                        if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Conflict) =>
                    {
                        return Err(error);
                    }
                    Err(error) => {
                        failures.push(error);
                        continue;
                    }
                };
                is_whole &=
                    listing.files.len() + listing.folders.len() + listing.partitions.len() == 1;
                let below_alike =
                    alike.saturating_mul((listing.folders.len() + listing.partitions.len()) as u64);
                // The last step is taken first: partitions, then files, then plain folders.
                steps.extend(
                    listing
                        .folders
                        .drain(..)
                        .map(|folder| (Step::List(folder, below_alike), keys.clone())),
                );
                let files = likeliest(std::mem::take(&mut listing.files), tree.root.format);
                let bytes = alike.saturating_mul(files.iter().map(|file| file.stamp.size).sum());
                steps.extend(
                    files
                        .into_iter()
                        .map(|file| (Step::Open(file, bytes), keys.clone())),
                );
                if let Some((last, _)) = listing.partitions.last() {
                    let mut below = keys.clone();
                    below.observe(keys.0.len(), last, &listing);
                    let key = last.key.clone();
                    let named = |(segment, path): &(Segment, String)| {
                        Some((segment.clone(), path.strip_prefix(&folder)?.to_owned()))
                    };
                    siblings.resize(keys.0.len(), Vec::new());
                    siblings.push(listing.partitions.iter().filter_map(named).collect());
                    // Under a null, the deeper partition columns tend to be null too, and show no type.
                    listing
                        .partitions
                        .sort_by_key(|(segment, _)| segment.evidence().is_some());
                    let ours = listing
                        .partitions
                        .into_iter()
                        .filter(|(segment, _)| same_name(&segment.key, &key));
                    steps.extend(
                        ours.map(|(_, path)| (Step::List(path, below_alike), below.clone())),
                    );
                }
                continue;
            }
        };
        let mut sample = Sample {
            keys,
            naming: Some(file.naming),
            schema: None,
            siblings: siblings.clone(),
            found: Some((file.clone().into_file(), bytes)),
            is_whole,
        };
        let Some(options) = options else {
            return Ok(sample);
        };
        match file
            .into_file()
            .schema(tree.root.format, options, MIN_TEXT_BYTES, cx)
            .await
        {
            Ok(schema) => {
                // Text with no rows says little.
                let says_little = schema.format.is_text() && schema.rows == 0;
                let has_columns = !schema.columns.is_empty();
                sample.schema = Some(schema);
                if !says_little {
                    return Ok(sample);
                }
                empty = empty.or(has_columns.then_some(sample));
            }
            Err(error) if *error.kind() == ErrorKind::Conflict => return Err(error),
            Err(error) => failures.push(error),
        }
    }
    match (empty, failures.into_iter().next()) {
        (Some(sample), _) => Ok(sample),
        (None, Some(failure)) => Err(failure),
        // The table may only look empty, because a commit has replaced what was listed.
        (None, None) => tree.confirm(&mut []).await.map(|()| Sample::default()),
    }
}

/// Below the root, one flat listing serves the rest of the descent.
async fn list(tree: &Tree, folder: String, cx: &ReadContext) -> Result<Listing> {
    if folder != tree.root.folder {
        tree.prefetch(&[&folder], cx).await?;
    }
    Ok(tree.list(&[folder], cx).await?.pop().unwrap_or_default())
}

/// The files of one folder that are most likely the table's, with the one to try first at the end.
/// Parquet, ORC and Avro outrank text, which often only describes them. Then a name that
/// suits data decides, and then size.
fn likeliest(mut files: Vec<Candidate>, format: Option<Format>) -> Vec<Candidate> {
    files.retain(|file| match (file.naming, format) {
        (Naming::Says(said), Some(format)) => said.mixes_with(format),
        (Naming::Text, Some(format)) => format.is_text(),
        (Naming::Doubtful, _) => false,
        _ => true,
    });
    let is_binary =
        |file: &Candidate| matches!(file.naming, Naming::Says(format) if !format.is_text());
    if files.iter().any(is_binary) {
        files.retain(is_binary);
        return files;
    }
    let rank = |file: &Candidate| match file.naming {
        Naming::Says(_) if !Naming::is_note(file.name()) => 2,
        Naming::Silent if Naming::is_part(file.name()) => 2,
        Naming::Says(_) | Naming::Silent => 1,
        _ => 0,
    };
    let first = files
        .iter()
        .min_by_key(|file| Reverse((rank(file), file.stamp.size)));
    let naming = first.map(|file| file.naming);
    files.retain(|file| Some(file.naming) == naming);
    if naming == Some(Naming::Silent) {
        files.sort_by_key(|file| (rank(file), file.stamp.size));
    }
    files
}

/// Up to `width` files from all over the table, found by listing up to `width` folders on each
/// level. What the folders show is added to `keys`.
pub(crate) async fn across(
    tree: &Tree,
    keys: &mut Keys,
    width: usize,
    takes: impl Fn(&Candidate) -> bool,
    cx: &ReadContext,
) -> Result<Vec<Candidate>, Error> {
    let (mut level, mut files) = (vec![(tree.root.folder.clone(), 0)], Vec::new());
    while !level.is_empty() {
        let (folders, depths): (Vec<_>, Vec<usize>) = spread(level, width).into_iter().unzip();
        level = Vec::new();
        for (mut listing, depth) in tree.list(&folders, cx).await?.into_iter().zip(depths) {
            if let Some((segment, _)) = listing.partitions.last() {
                keys.observe(depth, segment, &listing);
            }
            listing.files.retain(&takes);
            files.extend(spread(listing.files, width));
            level.extend(listing.folders.into_iter().map(|path| (path, depth)));
            level.extend(
                listing
                    .partitions
                    .into_iter()
                    .map(|(_, path)| (path, depth + 1)),
            );
        }
    }
    Ok(spread(files, width))
}

/// At most `count` of the items, evenly spaced, the first and the last among them.
fn spread<T>(items: Vec<T>, count: usize) -> Vec<T> {
    let total = items.len();
    if total <= count {
        return items;
    }
    let mut chosen = (0..count)
        .map(|index| index * (total - 1) / (count - 1))
        .peekable();
    let keep = |(index, item)| chosen.next_if_eq(&index).map(|_| item);
    items.into_iter().enumerate().filter_map(keep).collect()
}
