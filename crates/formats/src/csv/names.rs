//! Names in a header that nearly match those of the table.

use arrow::datatypes::Fields;
use lakehead_connector::ReadContext;

use crate::types::counterpart;

/// Warns of each of `columns` that the file lacks, though its `header` has the name with other
/// spaces, underscores or hyphens. The column would be null there with no sign of why.
pub(super) fn warn_of_near_names(columns: &Fields, header: &Fields, path: &str, cx: &ReadContext) {
    for name in columns.iter().map(|it| it.name()) {
        if counterpart(name, columns, header).is_some() {
            continue;
        }
        let is_near = |other: &&String| letters(other).eq(letters(name));
        if let Some(near) = header.iter().map(|it| it.name()).find(is_near) {
            cx.warn(format!(
                "{path}: column {name:?} is null here, since the header has {near:?}. If they \
                 are one column, spell them alike."
            ));
        }
    }
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|&it| !it.is_whitespace() && it != '_' && it != '-')
        .flat_map(char::to_lowercase)
}
