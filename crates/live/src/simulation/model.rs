//! The table as a list of rows. Each operation takes effect at one moment between its start and its
//! answer, and the model keeps every order that the answers so far allow.

use std::collections::{BTreeMap, BTreeSet};

use lakehead_connector::Result;

/// A row's id, and its partition.
pub(super) type Row = (i64, u8);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Append {
        rows: Vec<Row>,
        sequence: Option<u64>,
        adds_column: bool,
    },
    /// The start of a statement that overwrites: it takes its snapshot, and scans that.
    Read,
    /// Its end, any time later. It removes only rows that it has `seen`.
    Overwrite {
        rows: Vec<Row>,
        seen: Vec<Row>,
    },
    Delete(u8),
    Scan,
    Tier,
    Compact,
}

impl Operation {
    fn removes(&self) -> bool {
        matches!(self, Self::Overwrite { .. } | Self::Delete(_))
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
    rows: Vec<Row>,
    sequence: Option<u64>,
    /// The rows that overwrites have added.
    overwritten: BTreeSet<Row>,
    /// What each open operation would answer, if it has taken effect.
    answers: BTreeMap<usize, Answer>,
}

impl World {
    fn apply(&mut self, operation: &Operation) -> Answer {
        let mut answer = Answer::Done;
        match operation {
            Operation::Append {
                sequence: given @ Some(_),
                ..
            } if self.sequence >= *given => return Answer::Repeat,
            Operation::Append { rows, sequence, .. } => {
                self.rows.extend(rows);
                (self.sequence, answer) = (sequence.or(self.sequence), Answer::Appended);
            }
            Operation::Overwrite { rows, seen } => {
                let is_in_scope = |old: &&Row| rows.iter().any(|new| new.1 == old.1);
                let has_gone = seen
                    .iter()
                    .filter(is_in_scope)
                    .any(|old| !self.rows.contains(old));
                if has_gone
                    || self
                        .overwritten
                        .iter()
                        .filter(is_in_scope)
                        .any(|old| self.rows.contains(old) && !seen.contains(old))
                {
                    return Answer::Conflict;
                }
                self.rows
                    .retain(|old| !(is_in_scope(&old) && seen.contains(old)));
                self.rows.extend(rows);
                self.overwritten.extend(rows);
            }
            Operation::Delete(partition) => self.rows.retain(|row| row.1 != *partition),
            Operation::Scan | Operation::Read => return Answer::Rows(self.rows.clone()),
            Operation::Tier | Operation::Compact => {}
        }
        self.rows.sort_unstable();
        answer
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
    pub(super) fn new() -> Self {
        Self {
            worlds: [World::default()].into(),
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
            for (id, (operation, _)) in self
                .open
                .iter()
                .filter(|(id, _)| !world.answers.contains_key(id))
            {
                let mut next = world.clone();
                let answer = next.apply(operation);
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
            (Operation::Scan | Operation::Read | Operation::Tier | Operation::Compact, _) => {
                self.forget(id)
            }
            (_, runs) => *runs = false,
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

    fn forget(&mut self, id: usize) {
        if self
            .open
            .remove(&id)
            .is_some_and(|(operation, _)| operation.removes())
        {
            self.last_removal = self.started;
        }
        let without = |mut world: World| {
            world.answers.remove(&id);
            world
        };
        self.worlds = std::mem::take(&mut self.worlds)
            .into_iter()
            .map(without)
            .collect();
    }
}
