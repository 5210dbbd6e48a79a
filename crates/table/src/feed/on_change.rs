//! What a follower does about rows that were updated, deleted or overwritten.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Fields};
use futures::{StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{
    Alteration, ChangeType, Error, Options, Result, Splits, StreamRequest, find_field,
};

use super::{Changes, StreamSplit, changes_of, overtaken};
use crate::{Commit, VersionedSnapshot};

/// The option that chooses.
pub const ON_CHANGE: &str = "on_change";

/// What a follower does when it meets such rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    /// It stops.
    Error,
    /// It passes them over.
    Skip,
    /// It delivers their new values as if they were new rows.
    Append,
    /// It delivers every change, with its type.
    Mirror,
}

impl OnChange {
    /// What the option says, if it is set.
    pub fn chosen(options: &Options) -> Result<Option<Self>> {
        options.parse(ON_CHANGE, "error, skip or append", |text| {
            match text.to_lowercase().as_str() {
                "error" => Some(Self::Error),
                "skip" => Some(Self::Skip),
                "append" => Some(Self::Append),
                _ => None,
            }
        })
    }

    /// That, or else what suits the job.
    pub fn of(options: &Options, request: &StreamRequest) -> Result<Self> {
        let default = if request.takes_changes {
            Self::Mirror
        } else {
            Self::Error
        };
        Ok(Self::chosen(options)?.unwrap_or(default))
    }

    /// Stops a job at a commit that renames or drops a column, until its target has gone through the same.
    pub fn check_columns(self, commit: &Commit, root: &str, request: &StreamRequest) -> Result<()> {
        let has = |column: &[String]| has_column(&request.target, column);
        let (done, statement) = match (self, &commit.alteration) {
            (Self::Error | Self::Mirror, Some(Alteration::Rename(old, name)))
                if has(old)
                    && !has(&[&old[..old.len() - 1], std::slice::from_ref(name)].concat()) =>
            {
                (
                    "renamed",
                    format!("RENAME COLUMN {} TO {name}", old.join(".")),
                )
            }
            (Self::Mirror, Some(Alteration::Drop(old))) if has(old) => {
                ("dropped", format!("DROP COLUMN {}", old.join(".")))
            }
            _ => return Ok(()),
        };
        Err(Error::unsupported(format!("version {} of {root} has {done} a column that the target has.", commit.info.version))
            .with_hint(format!("Run ALTER TABLE … {statement} on the target, and go on. Or set the option {ON_CHANGE} to skip or append.")))
    }

    /// The splits for a commit that [changes rows](Commit::changes_rows), in a table with no primary key. Without
    /// one, nothing says which of its new rows stand for old ones.
    pub fn of_commit<S: Send + Sync + 'static>(
        self,
        snapshot: &Arc<dyn VersionedSnapshot>,
        commit: Commit,
        request: &StreamRequest,
    ) -> Splits<StreamSplit<S>> {
        let place = format!(
            "version {} of {} ({})",
            commit.info.version,
            snapshot.location().root,
            commit.info.operation
        );
        match self {
            Self::Error => stream::iter([Err(refusal(&place))]).boxed(),
            Self::Skip => stream::empty().boxed(),
            Self::Append | Self::Mirror => {
                self.of_changes(changes_of(snapshot, commit), place, request)
            }
        }
    }

    /// The splits for `changes` in which only a new row is an insert. `place` names them in a message.
    pub fn of_changes<S: Send + Sync + 'static>(
        self,
        changes: Changes,
        place: String,
        request: &StreamRequest,
    ) -> Splits<StreamSplit<S>> {
        let columns = Arc::clone(&request.columns);
        let split = move |(label, rows): (ChangeType, RecordBatch)| {
            future::ready(match (self, label) {
                _ if rows.num_rows() == 0 => Ok(None),
                (Self::Mirror, _)
                | (_, ChangeType::Insert)
                | (Self::Append, ChangeType::UpdatePostimage) => {
                    StreamSplit::changed(&rows, label, &columns).map(Some)
                }
                (Self::Error, _) => Err(refusal(&place)),
                (Self::Skip | Self::Append, _) => Ok(None),
            })
        };
        changes.map_err(overtaken).try_filter_map(split).boxed()
    }
}

fn has_column(columns: &Fields, path: &[String]) -> bool {
    let Some((name, within)) = path.split_first() else {
        return false;
    };
    find_field(columns, name).is_some_and(|(_, column)| match column.data_type() {
        DataType::Struct(fields) if !within.is_empty() => has_column(fields, within),
        _ => within.is_empty(),
    })
}

fn refusal(place: &str) -> Error {
    Error::unsupported(format!("{place} has changed or deleted rows, which only a table with a primary key can mirror."))
        .with_hint(format!(
            "Land it in such a table with --primary-key. Or set the option {ON_CHANGE}: skip passes changes over, and append adds their new rows."
        ))
}
