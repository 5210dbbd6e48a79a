//! What a job knows of the table that it lands in.

use std::collections::HashSet;

use arrow::datatypes::{FieldRef, Fields};
use lakehead_connector::{
    Options, PRIMARY_KEY, ReadContext, Result, TableDefinition, TableSchema, find_field,
};
use lakehead_planner::Connectors;
use lakehead_store::if_found;

pub(crate) struct Target<'a> {
    /// The table's definition with its partition columns, and its schema if it exists.
    pub(crate) table: TableDefinition,
    pub(crate) stored: Option<TableSchema>,
    /// The columns of its primary key, or of the one that it is to get.
    pub(crate) primary_key: Vec<String>,
    /// The source's columns whose types the user gave.
    pub(crate) declared: &'a Fields,
    /// Whether the sink has said that it widens columns.
    pub(crate) may_widen: bool,
    /// The columns whose types cannot grow.
    pub(crate) rigid: HashSet<String>,
    /// The columns that are written as the table has them, since only bad records have needed more.
    pub(crate) held: HashSet<String>,
}

impl<'a> Target<'a> {
    pub(crate) fn new(table: TableDefinition, declared: &'a Fields) -> Self {
        Self {
            table,
            stored: None,
            primary_key: Vec::new(),
            declared,
            may_widen: false,
            rigid: HashSet::new(),
            held: HashSet::new(),
        }
    }

    /// The table's column for the one of `own` that is called `name`.
    pub(crate) fn stored_column(&self, name: &str, own: &Fields) -> Option<&FieldRef> {
        counterpart(name, own, self.stored.as_ref()?.columns().fields())
    }

    pub(crate) async fn refresh(
        &mut self,
        connectors: &Connectors,
        cx: &ReadContext,
    ) -> Result<()> {
        let keys = std::mem::take(&mut self.table.keys);
        let open = if_found(connectors.open(&self.table, cx).await)?;
        self.stored = open.as_ref().map(|open| open.schema().clone());
        let facts = open.map_or_else(
            || self.table.options.clone(),
            |open| Options::from_iter(open.details()),
        );
        self.primary_key = facts.names(PRIMARY_KEY);
        let stored_keys = self
            .stored
            .iter()
            .filter(|_| keys.is_empty())
            .flat_map(TableSchema::keys);
        self.table = stored_keys.fold(self.table.clone(), |table, key| {
            table.with_key(key.name(), None)
        });
        self.table.keys.extend(keys);
        Ok(())
    }
}

/// The one of `stored` for the field of `own` that is called `name`. Letter case does not count,
/// except between fields that differ in nothing else.
pub(crate) fn counterpart<'a>(
    name: &str,
    own: &Fields,
    stored: &'a Fields,
) -> Option<&'a FieldRef> {
    let (_, found) = find_field(stored, name)?;
    (found.name() == name || own.find(found.name()).is_none()).then_some(found)
}
