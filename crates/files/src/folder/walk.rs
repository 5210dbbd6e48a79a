//! Finds the files of some partitions, whatever they hold.

use lakehead_connector::{Error, Partition, PartitionFilter, ReadContext, Result, same_name};
use lakehead_table::Values;

use crate::tree::{Candidate, Frontier, Tree};

/// Each file in the partitions that `filter` keeps, with its partition.
pub(super) async fn walk(
    tree: &Tree,
    filter: &PartitionFilter,
    cx: &ReadContext,
) -> Result<Vec<(Candidate, Values)>> {
    let (keys, is_choosy) = (filter.keys(), !filter.keeps_all());
    let (mut frontier, mut found) = (Frontier::<Values>::new(), Vec::new());
    frontier.prepend(vec![(tree.root.folder.clone(), Vec::new())]);
    while let Some(round) = frontier
        .next(tree, |prefix| prefix.len() >= filter.depth(), cx)
        .await?
    {
        let mut deeper = Vec::new();
        for (prefix, listing) in round {
            // A file above the last level belongs to the partition that is null from there on.
            let mut values = prefix.clone();
            values.resize(keys.len(), None);
            let is_kept = || {
                Ok::<_, Error>(
                    !is_choosy
                        || !filter
                            .retain(vec![Partition::new(values.clone())])?
                            .is_empty(),
                )
            };
            if !listing.files.is_empty() && is_kept()? {
                found.extend(listing.files.into_iter().map(|file| (file, values.clone())));
            }
            deeper.extend(
                listing
                    .folders
                    .into_iter()
                    .map(|path| (path, prefix.clone())),
            );
            let (key, mut children) = (keys.get(prefix.len()), Vec::new());
            for (segment, path) in listing.partitions {
                if let Some(key) =
                    key.filter(|key| is_choosy && !same_name(&segment.key, key.name()))
                {
                    return Err(Error::invalid(format!(
                        "{path} is out of order: the partition column there is {}.",
                        key.name()
                    ))
                    .with_hint("Move it."));
                }
                let value = key.map(|key| segment.value(key.data_type()).map(str::to_owned));
                children.push(
                    Partition::new(prefix.iter().cloned().chain(value).collect())
                        .with_location(path),
                );
            }
            if is_choosy && key.is_some() {
                children = filter.retain_prefixes(children, prefix.len() + 1)?;
            }
            deeper.extend(
                children
                    .into_iter()
                    .filter_map(|child| Some((child.location?, child.values))),
            );
        }
        frontier.prepend(deeper);
    }
    tree.confirm(&mut []).await.map(|()| found)
}
