//! Warnings of what is read rightly by the rules, and likely not as it was meant.

use arrow::datatypes::DataType::{Date32, Float64};
use arrow::datatypes::Fields;
use lakehead_connector::ReadContext;

use super::dialect::is_typed;
use super::rows::Rows;
use crate::notation::Notation;
use crate::types::counterparts;

/// What a spreadsheet shows beside a number.
const UNITS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];

/// Warns of a column that was inferred as text, if an option would give its first values a type, or
/// was meant to. `hint` says how to find what stands in the way of one that is set.
pub(super) fn warn_of_notation(rows: &Rows, position: usize, hint: &str, cx: &ReadContext) {
    let (name, values) = (&rows.names[position], rows.first_values(position));
    for (option, data_type) in [("date_format", Date32), ("thousands", Float64)] {
        let fits = |text| rows.cells.notation.standard(text, &data_type).is_some();
        if values.clone().any(fits) {
            return cx.warn(format!(
                "column {name} has values that the option {option} fits, and is still read, \
                 compared and sorted as text. {hint}"
            ));
        }
    }
    let own_mark = rows.cells.decimal.mark();
    if values.clone().next().is_none() || is_typed(values.clone(), own_mark, &rows.cells.notation) {
        return;
    }
    let mut bare = values.clone().map(|text| text.trim_matches(UNITS).trim());
    let is_amount = |text: &str| {
        text.ends_with(|last: char| last.is_ascii_digit())
            && text
                .chars()
                .all(|sign| sign.is_ascii_digit() || "-.,".contains(sign) || UNITS.contains(&sign))
    };
    if let Some(first) = values.clone().next()
        && values.clone().all(|text| text.contains(UNITS))
        && bare.all(is_amount)
    {
        return cx.warn(format!(
            "column {name} has amounts with a unit, such as '{first}', and is read, compared and \
             sorted as text. Remove the unit with replace, and cast the rest."
        ));
    }
    let dates =
        Notation::usual_dates().filter(|notation| is_typed(values.clone(), own_mark, notation));
    let groups = Notation::usual_thousands().filter(|notation| {
        let is_typed =
            |mark| is_typed(values.clone(), notation.decimal().unwrap_or(mark), notation);
        values.clone().any(|text| notation.number(text).is_some())
            && (is_typed(b'.') || is_typed(b','))
    });
    let marks = [b'.', b','].into_iter();
    let marks = marks.filter(|&mark| is_typed(values.clone(), mark, &rows.cells.notation));
    let choices: [(_, _, Vec<String>); 3] = [
        (
            "dates",
            "date_format",
            dates.filter_map(|notation| notation.date_format).collect(),
        ),
        (
            "numbers",
            "thousands",
            groups
                .filter_map(|notation| notation.thousands)
                .map(String::from)
                .collect(),
        ),
        (
            "numbers",
            "decimal",
            marks.map(|mark| char::from(mark).into()).collect(),
        ),
    ];
    for (kind, option, choices) in choices.iter().filter(|choice| !choice.2.is_empty()) {
        cx.warn(format!(
            "column {name} seems to hold {kind}, and is read, compared and sorted as text. Set \
             the option {option} to '{}', or declare the column as VARCHAR.",
            choices.join("' or '")
        ));
    }
}

/// Warns of each of `columns` that the file lacks, though its `header` has the name with other
/// spaces, underscores or hyphens. The column would be null there with no sign of why.
pub(super) fn warn_of_near_names(columns: &Fields, header: &Fields, path: &str, cx: &ReadContext) {
    for (column, position) in columns.iter().zip(counterparts(columns, header)) {
        let (name, None) = (column.name(), position) else {
            continue;
        };
        let is_near = |other: &&String| letters(other).eq(letters(name));
        if let Some(near) = header.iter().map(|column| column.name()).find(is_near) {
            cx.warn(format!(
                "{path}: column {name:?} is null here, since the header has {near:?}. If they \
                 are one column, spell them alike."
            ));
        }
    }
}

pub(super) fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|&letter| !letter.is_whitespace() && letter != '_' && letter != '-')
        .flat_map(char::to_lowercase)
}
