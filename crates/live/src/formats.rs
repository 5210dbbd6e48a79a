//! The table format that a live table keeps its history in.

use std::sync::Arc;

use lakehead_connector::{Error, PARTITIONING, ReadContext, Result, TableDefinition};
use lakehead_table::{OpenFormat, VersionedFormat};

use crate::history::Format;

/// The option that names the format of a new table's history.
pub(crate) const HISTORY: &str = "history";

/// A pair of table formats in which a live table can keep its history.
pub trait HistoryFormat: Send + Sync + 'static {
    /// That of a new table, unless an option says otherwise. The connector refines this one's tables.
    type Usual: OpenFormat + VersionedFormat;
    /// The other.
    type Other: OpenFormat + VersionedFormat;
}

impl<A: OpenFormat + VersionedFormat, B: OpenFormat + VersionedFormat> HistoryFormat for (A, B) {
    type Usual = A;
    type Other = B;
}

/// The history of a table that is to be read. The option [`HISTORY`] may be meant for one that is written.
pub(crate) async fn find_format<F: HistoryFormat>(
    table: &TableDefinition,
    cx: &ReadContext,
) -> Result<Format> {
    let mut read = table.clone();
    read.options = table.options.clone().only(|name| name != HISTORY);
    open_format::<F>(&read, cx).await
}

/// The history that a table has, or else the one that it is to have.
pub(crate) async fn open_format<F: HistoryFormat>(
    table: &TableDefinition,
    cx: &ReadContext,
) -> Result<Format> {
    let names = [F::Usual::NAME, F::Other::NAME];
    let named = |text: &str| {
        names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(text))
    };
    let wanted = table.options.parse(HISTORY, &names.join(" or "), named)?;
    let formats: [Format; 2] = [
        Arc::new(F::Usual::open(table, cx).await?),
        Arc::new(F::Other::open(table, cx).await?),
    ];
    let first = wanted.unwrap_or(0);
    let chosen = match formats[first].exists().await? || !formats[1 - first].exists().await? {
        true => first,
        false if wanted.is_none() => 1,
        false => {
            return Err(Error::invalid(format!(
                "{} is in the format {}, and a table keeps one format of history for life.",
                table.location,
                names[1 - first]
            ))
            .with_hint(format!(
                "Leave the option {HISTORY} out, or copy it to a new table."
            )));
        }
    };
    if table.options.get(PARTITIONING).is_some()
        && ![F::Usual::OPTIONS, F::Other::OPTIONS][chosen].contains(&PARTITIONING)
    {
        return Err(Error::unsupported(format!("{} cannot be partitioned by a transform, since its history is in {}.", table.location, names[chosen]))
            .with_hint(format!("Make it with the option {HISTORY} set to {}, or make a column of the transform's values.", names[1 - chosen])));
    }
    Ok(Arc::clone(&formats[chosen]))
}
