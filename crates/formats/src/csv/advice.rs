//! Warnings of what is read rightly by the rules, and likely not as it was meant.

use arrow::datatypes::Fields;
use lakehead_connector::ReadContext;

use super::rows::Rows;
use crate::text::{Fits, Notation, Spelling};
use crate::types::counterpart;

const DATE_FORMATS: [&str; 14] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%B %d, %Y",
];

/// Warns of a column that was inferred as text, if an option would give its first values a type.
pub(super) fn warn_of_notation(rows: &Rows, position: usize, cx: &ReadContext) {
    let gives_a_type = |notation: &Notation| {
        let spelling = notation.decimal().map_or(rows.spelling, Spelling::Csv);
        let mut fits = Fits::default();
        let keeps_one = |text| {
            fits.observe_in(text, spelling, notation);
            !fits.data_type().is_string()
        };
        rows.first_values(position).all(keeps_one)
    };
    if gives_a_type(&rows.notation) {
        return;
    }
    let dates = DATE_FORMATS.into_iter().filter(|&it| {
        gives_a_type(&Notation {
            date_format: Some(it.to_owned()),
            thousands: None,
        })
    });
    let marks = [",", "."].into_iter().filter(|it| {
        let notation = Notation {
            date_format: None,
            thousands: it.parse().ok(),
        };
        let is_grouped = |text| notation.number(text).is_some();
        gives_a_type(&notation) && rows.first_values(position).any(is_grouped)
    });
    for (values, option, choices) in [
        ("dates", "date_format", Vec::from_iter(dates)),
        ("numbers", "thousands", Vec::from_iter(marks)),
    ] {
        if !choices.is_empty() {
            cx.warn(format!(
                "column {} seems to hold {values}, and is read, compared and sorted as text. Set \
                 the option {option} to '{}', or declare the column as VARCHAR.",
                rows.names[position],
                choices.join("' or '")
            ));
        }
    }
}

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
