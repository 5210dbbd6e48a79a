//! Lists partitions level by level, and only under prefixes that survive.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use async_stream::try_stream;
use futures::Stream;
use lakehead_connector::{Partition, PartitionFilter, ReadContext, Result};

use crate::layout::Layout;
use crate::tree::Frontier;

/// The values of the partition columns above a folder.
type Prefix = Vec<Option<String>>;

/// A partition's own folder is not listed here. It is listed only if the planner keeps it.
pub(crate) fn list(
    layout: Arc<Layout>,
    filter: Arc<PartitionFilter>,
    cx: ReadContext,
) -> impl Stream<Item = Result<Vec<Partition>>> {
    try_stream! {
        let (tree, keys) = (&layout.tree, layout.schema().keys());
        let root = tree.root.folder.clone();
        if !tree.root.exists {
            cx.warn(format!("{root} does not exist yet, so the table is empty"));
        }
        if keys.is_empty() {
            yield vec![Partition::new(Vec::new()).with_location(root)];
            return;
        }
        let deciding_depth = filter.depth();
        let mut frontier = Frontier::<Prefix>::new();
        frontier.prepend(vec![(root, Vec::new())]);
        while let Some(round) = frontier.next(tree, |prefix| prefix.len() >= deciding_depth, &cx).await? {
            let (mut found, mut deeper) = (Vec::new(), Vec::new());
            for (prefix, listing) in round {
                // A file above the last level is a partition of its own, null in the partition
                // columns it lacks.
                for file in listing.files {
                    if !layout.takes(&file, &cx)? {
                        continue;
                    }
                    let mut values = prefix.clone();
                    values.resize(keys.len(), None);
                    found.push(Partition::new(values).with_location(file.path));
                }
                deeper.extend(listing.folders.into_iter().map(|path| (path, prefix.clone())));

                let (key, depth) = (&keys[prefix.len()], prefix.len() + 1);
                layout.check_level(key, &listing.partitions)?;
                let children = listing.partitions.into_iter().map(|(segment, path)| {
                    let value = segment.value(key.data_type()).map(str::to_owned);
                    let values = prefix.iter().cloned().chain([value]).collect();
                    Partition::new(values).with_location(path)
                });
                if depth == keys.len() {
                    found.extend(children);
                    continue;
                }
                let mut children = children.collect();
                if depth <= deciding_depth {
                    children = filter.retain_prefixes(children, depth)?;
                }
                deeper.extend(children.into_iter().filter_map(|child: Partition| Some((child.location?, child.values))));
            }
            frontier.prepend(deeper);
            if !found.is_empty() {
                yield found;
                if filter.is_ordered() {
                    drop_needless(&mut frontier, &filter)?;
                }
            }
        }
    }
}

/// Asks again about the prefixes that wait, now that some rows have been read.
fn drop_needless(frontier: &mut Frontier<Prefix>, filter: &PartitionFilter) -> Result<()> {
    let mut by_depth = BTreeMap::<_, Vec<_>>::new();
    for prefix in frontier.notes().filter(|prefix| !prefix.is_empty()) {
        by_depth
            .entry(prefix.len())
            .or_default()
            .push(Partition::new(prefix.clone()));
    }
    let mut kept = HashSet::from([Prefix::new()]);
    for (depth, prefixes) in by_depth {
        kept.extend(
            filter
                .retain_prefixes(prefixes, depth)?
                .into_iter()
                .map(|partition| partition.values),
        );
    }
    frontier.retain(|prefix| kept.contains(prefix));
    Ok(())
}
