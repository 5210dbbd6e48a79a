//! The table as a list of rows. Each operation takes effect at one moment between its start and its
//! answer, and the model keeps every order that the answers so far allow.

use std::collections::{BTreeMap, BTreeSet};

/// A row's id, and its partition.
pub(super) type Row = (i64, u8);

/// How many primary keys there are. A row's is the remainder of its id.
pub(super) const KEYS: i64 = 32;

pub(super) fn key(row: &Row) -> i64 {
    row.0 % KEYS
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Append {
        rows: Vec<Row>,
        sequence: Option<u64>,
        adds_column: bool,
    },
    DeleteKeys(Vec<i64>),
    /// The start of a statement that overwrites or merges: it takes its snapshot, and scans that.
    Read,
    /// Its end, any time after the operation `read`. It removes only rows that it has `seen`.
    Change {
        how: How,
        rows: Vec<Row>,
        read: usize,
        seen: Vec<Row>,
    },
    Delete(u8),
    Scan,
    Select(Filter),
    Tier,
    Compact,
    Erase,
    /// The next of the ways to change columns or properties.
    Alter(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum How {
    /// It replaces the partitions of its rows.
    Overwrite,
    /// It replaces the rows that have their keys, and deletes those that have the next key.
    Merge,
}

impl How {
    /// Whether a statement with the new `rows` removes an `old` one.
    pub(super) fn removes(self, rows: &[Row], old: &Row) -> bool {
        rows.iter().any(|new| match self {
            Self::Overwrite => new.1 == old.1,
            Self::Merge => key(old) == key(new) || key(old) == (key(new) + 1) % KEYS,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Filter {
    Partition(u8),
    IdBelow(i64),
}

impl Filter {
    pub(super) fn keeps(self, row: &Row) -> bool {
        match self {
            Self::Partition(partition) => row.1 == partition,
            Self::IdBelow(limit) => row.0 < limit,
        }
    }
}

impl Operation {
    /// Whether it may make a statement start again.
    fn removes(&self) -> bool {
        matches!(self, Self::Change { .. } | Self::Delete(_) | Self::Alter(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Answer {
    Done,
    Appended,
    Repeat,
    /// No real operation answers this, so one that must conflict and does not is found out.
    Conflict,
    Rows(Vec<Row>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct World {
    has_primary_key: bool,
    /// The rows of each `Read`, and the keys that were upserted or deleted since. Its statement counts as earlier than that.
    touched: BTreeMap<usize, (Vec<Row>, BTreeSet<i64>)>,
    rows: Vec<Row>,
    sequence: Option<u64>,
    /// The rows that overwrites have added.
    overwritten: BTreeSet<Row>,
    /// What each open operation would answer, if it has taken effect.
    answers: BTreeMap<usize, Answer>,
}

impl World {
    fn apply(&mut self, id: usize, operation: &Operation) -> Answer {
        let mut answer = Answer::Done;
        match operation {
            Operation::Append {
                sequence: given @ Some(_),
                ..
            } if self.sequence >= *given => return Answer::Repeat,
            Operation::Append { rows, sequence, .. } => {
                self.touch(rows.iter().map(key));
                rows.iter().for_each(|row| self.add(*row));
                (self.sequence, answer) = (sequence.or(self.sequence), Answer::Appended);
            }
            Operation::DeleteKeys(keys) => {
                self.touch(keys.iter().copied());
                self.rows.retain(|row| !keys.contains(&key(row)));
                answer = Answer::Appended;
            }
            Operation::Change {
                how,
                rows,
                read,
                seen,
            } => {
                let (_, touched) = self.touched.remove(read).unwrap_or_default();
                // A row that gives way to a later one is never written, and so replaces no partition.
                let is_last = |row: &&Row| {
                    !self.has_primary_key
                        || rows.iter().rfind(|other| key(other) == key(row)) == Some(row)
                };
                let rows = &Vec::from_iter(rows.iter().filter(is_last).copied());
                let goes = |old: &&Row| how.removes(rows, old) && !touched.contains(&key(old));
                let is_rival = |old: &Row| {
                    *how == How::Overwrite && self.rows.contains(old) && !seen.contains(old)
                };
                if seen.iter().filter(goes).any(|old| !self.rows.contains(old))
                    || self.overwritten.iter().filter(goes).any(is_rival)
                {
                    return Answer::Conflict;
                }
                self.rows.retain(|old| !(goes(&old) && seen.contains(old)));
                rows.iter()
                    .filter(|row| !touched.contains(&key(row)))
                    .for_each(|row| self.add(*row));
                self.overwritten
                    .extend(rows.iter().filter(|_| *how == How::Overwrite));
            }
            Operation::Delete(partition) => self.rows.retain(|row| row.1 != *partition),
            Operation::Read => {
                self.touched.extend(
                    self.has_primary_key
                        .then(|| (id, (self.rows.clone(), BTreeSet::new()))),
                );
                return Answer::Rows(self.rows.clone());
            }
            Operation::Scan => return Answer::Rows(self.rows.clone()),
            Operation::Select(filter) => {
                return Answer::Rows(
                    self.rows
                        .iter()
                        .copied()
                        .filter(|row| filter.keeps(row))
                        .collect(),
                );
            }
            Operation::Tier | Operation::Compact | Operation::Erase | Operation::Alter(_) => {}
        }
        self.rows.sort_unstable();
        answer
    }

    fn add(&mut self, row: Row) {
        self.rows
            .retain(|old| !self.has_primary_key || key(old) != key(&row));
        self.rows.push(row);
    }

    fn touch(&mut self, keys: impl Iterator<Item = i64> + Clone) {
        self.touched
            .values_mut()
            .for_each(|(_, touched)| touched.extend(keys.clone()));
    }

    /// While the rows are those that a statement has read, it may as well count as later than all so far.
    fn reordered(&self) -> impl Iterator<Item = Self> {
        let unchanged = self
            .touched
            .iter()
            .filter(|(_, (seen, _))| *seen == self.rows);
        unchanged.map(|(read, _)| {
            let mut next = self.clone();
            next.touched
                .insert(*read, (self.rows.clone(), BTreeSet::new()));
            next
        })
    }
}

pub(super) struct Model {
    worlds: BTreeSet<World>,
    /// The operations that may yet take effect, and whether each is still running.
    open: BTreeMap<usize, (Operation, bool)>,
    started: usize,
    /// How many operations had started when one that removes rows last ended.
    last_removal: usize,
}

impl Model {
    pub(super) fn new(has_primary_key: bool) -> Self {
        Self {
            worlds: [World {
                has_primary_key,
                ..World::default()
            }]
            .into(),
            open: BTreeMap::new(),
            started: 0,
            last_removal: 0,
        }
    }

    pub(super) fn start(&mut self, operation: &Operation) -> usize {
        self.started += 1;
        self.open.insert(self.started, (operation.clone(), true));
        let mut unseen: Vec<_> = self.worlds.iter().cloned().collect();
        while let Some(world) = unseen.pop() {
            unseen.extend(
                world
                    .reordered()
                    .filter(|next| self.worlds.insert(next.clone())),
            );
            for (id, (operation, _)) in self
                .open
                .iter()
                .filter(|(id, _)| !world.answers.contains_key(id))
            {
                let mut next = world.clone();
                let answer = next.apply(*id, operation);
                next.answers.insert(*id, answer);
                unseen.extend(self.worlds.insert(next.clone()).then_some(next));
            }
        }
        self.started
    }

    /// The operation took effect with this answer, or failed and had none.
    pub(super) fn end(&mut self, id: usize, answer: Option<&Answer>) -> Result<(), String> {
        let allowed: BTreeSet<_> = self
            .worlds
            .iter()
            .map(|world| world.answers.get(&id).cloned())
            .collect();
        self.worlds.retain(|world| world.answers.get(&id) == answer);
        self.forget(id);
        // Whoever appends has first settled what those before it left in doubt.
        if answer == Some(&Answer::Appended) {
            let doubted: Vec<_> = self
                .open
                .iter()
                .filter(|(earlier, (_, runs))| **earlier < id && !runs)
                .map(|open| *open.0)
                .collect();
            doubted.into_iter().for_each(|id| self.forget(id));
        }
        match self.worlds.is_empty() {
            true => Err(format!(
                "the answer was {answer:?}, and only these are possible: {allowed:?}"
            )),
            false => Ok(()),
        }
    }

    /// The operation has ended, and may have taken effect, or may yet.
    pub(super) fn doubt(&mut self, id: usize) {
        match self.open.get_mut(&id).unwrap() {
            (
                Operation::Append { .. }
                | Operation::DeleteKeys(_)
                | Operation::Change { .. }
                | Operation::Delete(_),
                runs,
            ) => *runs = false,
            _ => self.forget(id),
        }
    }

    /// Whether another operation may have removed rows between the operations `read` and `overwrite`.
    pub(super) fn has_rival(&self, read: usize, overwrite: usize) -> bool {
        self.last_removal >= read
            || self
                .open
                .iter()
                .any(|(id, (operation, _))| *id != overwrite && operation.removes())
    }

    /// How many operations are in doubt or running. The orders to keep grow fast with it.
    pub(super) fn open(&self) -> usize {
        self.open.len()
    }

    /// In how many ways the rows may be.
    pub(super) fn worlds(&self) -> usize {
        BTreeSet::from_iter(self.worlds.iter().map(|world| &world.rows)).len()
    }

    /// The statement that started with the operation `read` will have no effect from now on.
    pub(super) fn abandon(&mut self, read: usize) {
        self.change_all(|world| _ = world.touched.remove(&read));
    }

    fn change_all(&mut self, change: impl Fn(&mut World)) {
        let changed = |mut world| {
            change(&mut world);
            world
        };
        self.worlds = std::mem::take(&mut self.worlds)
            .into_iter()
            .map(changed)
            .collect();
    }

    fn forget(&mut self, id: usize) {
        let operation = self.open.remove(&id).map(|(operation, _)| operation);
        if operation.as_ref().is_some_and(Operation::removes) {
            self.last_removal = self.started;
        }
        if let Some(Operation::Change { read, .. }) = operation {
            self.abandon(read);
        }
        self.change_all(|world| _ = world.answers.remove(&id));
    }
}
