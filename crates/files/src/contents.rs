//! Finds the data files of chosen partitions.

use std::sync::Arc;

use async_stream::try_stream;
use futures::Stream;
use lakehead_connector::{Partition, ReadContext, Result};
use lakehead_formats::{Format, ListedFile};
use lakehead_table::hive::{self, Segment};

use crate::layout::Layout;
use crate::tree::Frontier;

/// Some partitions, each with a tag that its files will carry.
pub(crate) type Tagged<T> = Vec<(Partition, T)>;

/// Every data file of the partitions, at any depth.
pub(crate) fn files<T: Clone>(
    layout: Arc<Layout>,
    partitions: impl Stream<Item = Result<Tagged<T>>>,
    cx: ReadContext,
) -> impl Stream<Item = Result<(ListedFile, T)>> {
    try_stream! {
        let tree = &layout.tree;
        // Beside its tag, a folder notes the first `key=value` above it that is not a known partition column.
        let mut frontier = Frontier::<((T, Format), Option<(Segment, String)>)>::new();
        for await partitions in partitions {
            let mut folders = Vec::new();
            for (Partition { values, location, storage, .. }, tag) in partitions? {
                let tag = (tag, storage.and_then(|own| Format::named(&own.format)).unwrap_or(layout.table.format));
                // Only a catalog's entry for a partition that had no folder yet lacks a location.
                let location = match location {
                    Some(location) => location,
                    None => tree.root.folder.clone() + &hive::folder(layout.schema().keys(), &values)?,
                };
                match location.ends_with('/') {
                    true => folders.push((location, (tag, None))),
                    false => match tree.file(&location, &cx).await? {
                        Some(file) => yield (file.into_file(), tag.0),
                        None => folders.push((location + "/", (tag, None))),
                    },
                }
            }
            frontier.prepend(folders);
            while let Some(round) = frontier.next(tree, |_| false, &cx).await? {
                let mut deeper = Vec::new();
                for ((tag, unknown_key), listing) in round {
                    for file in listing.files {
                        if !layout.takes_as(tag.1, &file, &cx)? {
                            continue;
                        }
                        if let Some((segment, path)) = unknown_key.as_ref().filter(|_| layout.keys_inferred) {
                            Err(layout.deeper_key(segment, path))?;
                        }
                        yield (file.into_file(), tag.0.clone());
                    }
                    for path in listing.folders {
                        deeper.push((path, (tag.clone(), unknown_key.clone())));
                    }
                    for (segment, path) in listing.partitions {
                        let unknown_key = unknown_key.clone().or(Some((segment, path.clone())));
                        deeper.push((path, (tag.clone(), unknown_key)));
                    }
                }
                frontier.prepend(deeper);
            }
        }
        // A commit may have taken files away meanwhile. The last ones are read while this finds out.
        tree.confirm(&mut []).await?;
    }
}
