//! Why a column cannot be altered, in the same words for every format.

use lakehead_connector::Error;

/// A column is given by its path, which has several names for a field within one.
pub enum Refusal<'a> {
    /// The table has no such column.
    Missing(&'a [String]),
    /// A column cannot get this name.
    NameTaken(&'a str),
    /// It cannot be dropped, since it is a partition column.
    PartitionColumn(&'a [String]),
    /// It cannot be dropped, since files are partitioned or sorted by it, or by what comes of it.
    ArrangesFiles(&'a [String]),
    /// It cannot be dropped, since the primary key has it.
    InPrimaryKey(&'a [String]),
    /// It cannot be dropped, since its files or its struct would have no other.
    Last(&'a [String]),
}

impl From<Refusal<'_>> for Error {
    fn from(refusal: Refusal<'_>) -> Self {
        let stays = |column: &[String], why: &str| {
            let column = column.join(".");
            Self::invalid(format!(
                "the column {column} cannot be dropped, since {why}."
            ))
            .with_hint("Copy the table without it.")
        };
        match refusal {
            Refusal::Missing(column) => {
                Self::invalid(format!("the table has no column {}.", column.join(".")))
                    .with_hint("DESCRIBE lists those that it has.")
            }
            Refusal::NameTaken(name) => {
                Self::invalid(format!("the name '{name}' is taken, or is empty."))
                    .with_hint("Choose another.")
            }
            Refusal::PartitionColumn(column) => stays(column, "it is a partition column"),
            Refusal::ArrangesFiles(column) => {
                stays(column, "the table is partitioned or sorted by it")
            }
            Refusal::InPrimaryKey(column) => stays(column, "it is in the primary key"),
            Refusal::Last(column) => stays(column, "no other would be left beside it"),
        }
    }
}
