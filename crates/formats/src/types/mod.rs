//! How the types in files relate to the types of a table.

mod conform;
mod merge;
mod normalize;
mod widen;

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Fields};
use lakehead_connector::same_name;

pub(crate) use self::conform::{can_read, cast, keeps_order};
pub use self::conform::{conform, relabel};
pub(crate) use self::merge::merge;
pub use self::merge::merge_fields;
pub(crate) use self::normalize::{children, map_leaf_arrays, map_leaves, with_children};
pub use self::normalize::{map_of, normalize};
pub(crate) use self::widen::widen;

/// The position in `theirs` of the field that `ours` calls `name`. Letter case does not count,
/// except between fields that differ in nothing else.
pub(crate) fn counterpart(name: &str, ours: &Fields, theirs: &Fields) -> Option<usize> {
    let unclaimed = |other: &str| same_name(name, other) && ours.find(other).is_none();
    let exact = theirs.iter().position(|field| field.name() == name);
    exact.or_else(|| theirs.iter().position(|field| unclaimed(field.name())))
}

/// The [`counterpart`] of each of `ours`, in a time that grows only with their number.
pub(crate) fn counterparts(ours: &Fields, theirs: &Fields) -> Vec<Option<usize>> {
    let claimed: HashSet<_> = ours.iter().map(|field| field.name()).collect();
    let (mut exact, mut folded) = (HashMap::new(), HashMap::new());
    for (position, field) in theirs.iter().enumerate().rev() {
        exact.insert(field.name(), position);
        if !claimed.contains(field.name()) {
            folded.insert(field.name().to_lowercase(), position);
        }
    }
    let find = |name: &String| exact.get(name).or_else(|| folded.get(&name.to_lowercase()));
    ours.iter()
        .map(|field| find(field.name()).copied())
        .collect()
}

/// `name`, with a number after it if it is `taken`. It is taken afterwards.
pub(crate) fn distinct_name(name: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    let mut candidates = [name.to_owned()].into_iter().chain(numbered);
    candidates
        .find(|candidate| taken.insert(candidate.clone()))
        .unwrap_or_default()
}

/// The types of a map's keys and values, given its entry.
fn entry_types(entry: &DataType) -> Option<(&DataType, &DataType)> {
    match entry {
        DataType::Struct(fields) if let [key, value] = &fields[..] => {
            Some((key.data_type(), value.data_type()))
        }
        _ => None,
    }
}
