//! Lists partitions level by level, and only under prefixes that survive.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use async_stream::try_stream;
use futures::Stream;
use lakehead_connector::{Partition, PartitionFilter, ReadContext, Result};
use lakehead_store::is_url;

use crate::layout::Layout;
use crate::tree::Frontier;

/// The most folders that are listed on a guess, and the most names that are weighed for it.
const MAX_LIKELY: usize = 16;
const MAX_WEIGHED: usize = 10_000;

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
            let (mut found, mut deeper, mut survivors) = (Vec::new(), Vec::new(), Vec::new());
            // Where many folders wait, their listings overlap as it is.
            let may_guess = is_url(&tree.root.folder) && !filter.is_ordered() && round.len() == 1 && frontier.notes().next().is_none();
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
                if depth < deciding_depth && may_guess {
                    survivors.extend_from_slice(&children);
                }
                deeper.extend(children.into_iter().filter_map(|child: Partition| Some((child.location?, child.values))));
            }
            list_likely(&layout, &filter, &survivors, &cx).await;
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

/// Lists a few surviving prefixes together with the folders that are likely to survive under them, which
/// saves a round trip for each level. The guess is that they have the children that the sampled folders had.
/// A wrong one costs a request, and the descent takes only what a parent's listing names.
async fn list_likely(
    layout: &Layout,
    filter: &PartitionFilter,
    survivors: &[Partition],
    cx: &ReadContext,
) {
    let (keys, mut likely) = (layout.schema().keys(), survivors.to_vec());
    let mut level = survivors.to_vec();
    while let Some(depth) = level.first().map(|prefix| prefix.values.len())
        && let Some(siblings) = layout
            .siblings
            .get(depth)
            .filter(|_| depth < filter.depth())
        && level.len() * siblings.len() <= MAX_WEIGHED
    {
        let children = level.iter().flat_map(|parent| {
            siblings.iter().filter_map(|(segment, name)| {
                let value = segment.value(keys[depth].data_type()).map(str::to_owned);
                let values = parent.values.iter().cloned().chain([value]).collect();
                Some(Partition::new(values).with_location(parent.location.clone()? + name))
            })
        });
        let children: Vec<_> = children.collect();
        let Ok(values) = Partition::to_columns(&children, &keys[..=depth]) else {
            break;
        };
        let kept = filter.may_keep(&values);
        if likely.len() + kept.count_set_bits() > MAX_LIKELY {
            break;
        }
        level = kept
            .set_indices()
            .map(|index| children[index].clone())
            .collect();
        likely.extend_from_slice(&level);
    }
    if likely.len() > survivors.len() {
        let folders = likely
            .into_iter()
            .filter_map(|prefix| Some((prefix.location?, prefix.values.len() >= filter.depth())));
        layout.tree.list_ahead(folders.collect(), cx).await;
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
