//! What a commit is to do, and what one did.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use lakehead_connector::{Alteration, Error, RowCounts, VersionInfo};
use lakehead_store::unique_id;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::{DataFile, Layout, Positions};

/// What a commit does, as far as other writers must know.
///
/// Iceberg's snapshots store these names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    /// It adds rows to a table that has none.
    Create,
    /// It adds rows.
    #[default]
    Append,
    /// It replaces the rows of some partitions.
    Overwrite,
    /// It replaces every row, and perhaps the columns.
    Replace,
    /// It adds the rows of a log that has upserts, and removes those whose place they take.
    Tier,
    /// It removes whole partitions, as retention does.
    DeletePartitions,
    /// It removes all rows.
    Truncate,
    /// It removes chosen rows.
    Delete,
    /// It gives rows other values.
    Update,
    /// It inserts, updates and deletes.
    Merge,
    /// It moves rows to fewer files.
    Optimize,
    /// It moves rows to files with wider types.
    Retype,
    /// It changes columns or properties, and no file.
    Alter,
    /// It goes back to this version.
    Restore(u64),
    /// It gives up the files of old versions.
    Vacuum,
    /// It only takes a version, so that a request which is still on its way cannot.
    Fence,
    /// Anything else, by its name.
    Other(String),
}

/// Files whose rows move to other files, in the same order.
#[derive(Clone, Debug, Default)]
pub struct Rewrite {
    /// The files that go.
    pub from: Vec<DataFile>,
    /// The files that come.
    pub to: Vec<DataFile>,
}

/// The difference between a snapshot and the next.
#[derive(Clone, Debug)]
pub struct Change {
    /// Tells a writer its own commit from a rival's.
    pub id: String,
    /// What it does.
    pub operation: Operation,
    /// That of the new files. The table takes its columns.
    pub layout: Option<Arc<Layout>>,
    /// Whether rows in the table's earlier columns no longer fit it afterwards.
    pub redefines: bool,
    /// Files whose rows come.
    pub added: Vec<DataFile>,
    /// Files whose rows go.
    pub removed: Vec<DataFile>,
    /// Files whose rows only move.
    pub rewrites: Vec<Rewrite>,
    /// Files that tell a change feed which rows it has changed.
    pub feed: Vec<DataFile>,
    /// The files of the deletion vectors that were written for it.
    pub vectors: Vec<DataFile>,
    /// How many rows it changes, if a statement has counted them.
    pub counts: Option<RowCounts>,
    /// What it does to the table's definition, as that is by the time of the commit.
    pub alteration: Option<Alteration>,
    /// The properties that it sets.
    pub properties: BTreeMap<String, String>,
    /// The new position of each stream that it moves.
    pub positions: Positions,
    /// The [markers](crate::Metadata::markers) that it sets.
    pub markers: BTreeMap<String, u64>,
    /// The labels of the versions that it gives up.
    pub expired: BTreeSet<u64>,
    /// What its tries so far have found out about the rows that have its primary keys.
    pub(crate) displaced: Arc<Mutex<Displaced>>,
}

/// The rows whose primary keys a change writes, by the path of their file.
#[derive(Debug, Default)]
pub(crate) struct Displaced {
    pub(crate) rows: HashMap<String, RoaringTreemap>,
    /// The files that have been searched.
    pub(crate) searched: HashSet<String>,
}

impl Change {
    /// A change that does nothing yet.
    pub fn new(operation: Operation) -> Self {
        Self {
            id: unique_id(),
            operation,
            layout: None,
            redefines: false,
            added: Vec::new(),
            removed: Vec::new(),
            rewrites: Vec::new(),
            feed: Vec::new(),
            vectors: Vec::new(),
            counts: None,
            alteration: None,
            displaced: Arc::default(),
            properties: BTreeMap::new(),
            positions: Positions::new(),
            markers: BTreeMap::new(),
            expired: BTreeSet::new(),
        }
    }

    /// The files that were written for it.
    pub(crate) fn new_files(&self) -> impl Iterator<Item = &DataFile> {
        let rewritten = self.rewrites.iter().flat_map(|rewrite| &rewrite.to);
        self.added
            .iter()
            .chain(rewritten)
            .chain(&self.feed)
            .chain(&self.vectors)
            .filter(|file| file.spelling.is_none())
    }
}

/// What came of one request to commit.
#[must_use]
#[derive(Debug)]
pub enum Attempt {
    /// The change is the next version.
    Committed,
    /// That version was taken, perhaps by an earlier try of the same request.
    Conflict,
    /// The request failed. It may have landed all the same, or may yet.
    Unknown(Error),
}

/// A change that was committed, by any writer.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// The version that it made.
    pub version: u64,
    /// What its writer said of it. That has the version's [label](crate::Metadata::label).
    pub info: VersionInfo,
    /// What it did.
    pub operation: Operation,
    /// Files whose rows came.
    pub added: Vec<DataFile>,
    /// Files whose rows went.
    pub removed: Vec<DataFile>,
    /// Files whose rows only moved.
    pub moved: Rewrite,
    /// Files that tell which rows it changed, if it wrote any.
    pub feed: Vec<DataFile>,
    /// How it renamed or dropped a column, if it says.
    pub alteration: Option<Alteration>,
    /// Whether it deleted rows outright, beside any that it updated, if it says.
    pub deletes_rows: Option<bool>,
    /// The markers that it set, and perhaps those that it left as they were.
    pub markers: BTreeMap<String, u64>,
    /// Whether it changed the table's columns, properties or features.
    pub alters_table: bool,
    /// Whether it has expired, and is only known to have changed no row and no name, except by bringing rows from a log.
    /// So a follower can pass it. It has no files, and the markers of a later commit.
    pub is_forgotten: bool,
}

impl Commit {
    /// Whether it did more to the rows than to add some, or to remove whole partitions.
    pub fn changes_rows(&self) -> bool {
        match self.operation {
            Operation::DeletePartitions => false,
            Operation::Restore(_) => self.added.len() + self.removed.len() > 0,
            _ => !self.removed.is_empty(),
        }
    }

    /// Every file that it made a part of the table.
    pub fn entering(&self) -> impl Iterator<Item = &DataFile> {
        self.added.iter().chain(&self.moved.to)
    }

    /// The paths that the table had before it, and not after.
    pub fn gone(&self) -> HashSet<&String> {
        let mut paths: HashSet<_> = self.leaving().map(|file| &file.path).collect();
        self.entering()
            .for_each(|file| _ = paths.remove(&file.path));
        paths
    }

    /// Every file that it took out of the table.
    pub fn leaving(&self) -> impl Iterator<Item = &DataFile> {
        self.removed.iter().chain(&self.moved.from)
    }
}
