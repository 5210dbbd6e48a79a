//! A connector's options are its own, and those of the parts that it is built from.

/// Joins arrays of names into one constant slice.
#[macro_export]
macro_rules! option_names {
    ($($names:expr),+ $(,)?) => {
        &$crate::joined::<{ 0 $(+ $names.len())+ }>(&[$(&$names),+])
    };
}

#[doc(hidden)]
pub const fn joined<const N: usize>(lists: &[&[&'static str]]) -> [&'static str; N] {
    let (mut all, mut list, mut start) = ([""; N], 0, 0);
    while list < lists.len() {
        let room = all.split_at_mut(start).1.split_at_mut(lists[list].len()).0;
        room.copy_from_slice(lists[list]);
        start += lists[list].len();
        list += 1;
    }
    all
}
