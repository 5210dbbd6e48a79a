//! Draws a schedule's operations and faults.

use fastrand::Rng;

use super::machine::Fault;
use super::model::{Operation, Row};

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
        match self.rng.u8(..24) {
            0..7 => self.append(1, true),
            7..9 => self.append(20, true),
            9 | 10 => self.sequenced.clone().unwrap_or(Operation::Scan),
            11 | 20.. => Operation::Overwrite {
                rows: self.rows(1),
                seen: Vec::new(),
            },
            12 => Operation::Delete(self.rng.u8(..PARTITIONS)),
            13..16 => Operation::Tier,
            16 | 17 => Operation::Compact,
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
        let first = self.last_id + 1;
        self.last_id += self.rng.usize(least..least + 8) as i64;
        (first..=self.last_id)
            .map(|id| (id, self.rng.u8(..PARTITIONS)))
            .collect()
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
