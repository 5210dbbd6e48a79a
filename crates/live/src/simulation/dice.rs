//! Draws a schedule's operations and faults.

use fastrand::Rng;

use super::machine::Fault;
use super::model::{Filter, How, KEYS, Operation, Row};

const PARTITIONS: u8 = 3;

/// The faults of a schedule. Processes are killed in any.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weather {
    Errors,
    PowerCuts,
    Both,
}

pub(super) struct Dice {
    pub(super) rng: Rng,
    weather: Weather,
    last_id: i64,
    /// The last append that had a sequence.
    sequenced: Option<Operation>,
}

impl Dice {
    pub(super) fn new(seed: u64, weather: Weather) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            weather,
            last_id: 0,
            sequenced: None,
        }
    }

    pub(super) fn operation(&mut self) -> Operation {
        match self.rng.u8(..36) {
            0..7 => self.append(1, true),
            7..9 => self.append(20, true),
            9 | 10 => self.sequenced.clone().unwrap_or(Operation::Scan),
            11..19 => Operation::Change {
                how: if self.rng.bool() {
                    How::Overwrite
                } else {
                    How::Merge
                },
                rows: self.rows(1),
                read: 0,
                seen: Vec::new(),
            },
            19 => Operation::Delete(self.rng.u8(..PARTITIONS)),
            20..23 => Operation::Tier,
            23 | 24 => Operation::Compact,
            25 => Operation::Erase,
            26..29 => Operation::Alter(self.rng.u8(..)),
            29..32 => Operation::DeleteKeys(
                (0..self.rng.usize(1..30))
                    .map(|_| self.rng.i64(0..KEYS))
                    .collect(),
            ),
            _ => self.scan(),
        }
    }

    pub(super) fn scan(&mut self) -> Operation {
        match self.rng.u8(..4) {
            0 => Operation::Select(Filter::Partition(self.rng.u8(..PARTITIONS))),
            1 => Operation::Select(Filter::IdBelow(self.rng.i64(0..=self.last_id))),
            _ => Operation::Scan,
        }
    }

    pub(super) fn append(&mut self, least: usize, may_be_special: bool) -> Operation {
        let (rows, adds_column) = (self.rows(least), may_be_special && self.rng.u8(..10) == 0);
        let sequence = (may_be_special && self.rng.bool()).then_some(self.last_id as u64);
        let append = Operation::Append {
            rows,
            sequence,
            adds_column,
        };
        self.sequenced = sequence.map(|_| append.clone()).or(self.sequenced.take());
        append
    }

    fn rows(&mut self, least: usize) -> Vec<Row> {
        let count = self.rng.usize(least..least + 8);
        let row = |_| {
            self.last_id += self.rng.i64(1..=KEYS);
            (self.last_id, self.rng.u8(..PARTITIONS))
        };
        (0..count).map(row).collect()
    }

    pub(super) fn fault(&mut self) -> Option<(usize, Fault)> {
        let is_error =
            self.weather == Weather::Errors || self.weather == Weather::Both && self.rng.bool();
        let fault = match self.rng.u8(..8) {
            0..3 => return None,
            3 | 4 => Fault::Kill,
            5 if is_error && self.rng.bool() => Fault::Reads,
            _ if is_error => Fault::Errors(self.rng.usize(1..4)),
            _ => Fault::PowerCut,
        };
        Some((self.step(), fault))
    }

    /// A small append takes a few steps, and a bulk load dozens.
    pub(super) fn step(&mut self) -> usize {
        let most = 8 << self.rng.u8(..3);
        self.rng.usize(..most)
    }
}
