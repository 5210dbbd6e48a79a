//! A place in the server's log, and what tells that the server and the table are still the same.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::shape::Shape;

/// A log sequence number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Lsn(pub(crate) u64);

impl FromStr for Lsn {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (high, low) = text.split_once('/').unwrap_or_default();
        Ok(Self(
            u64::from(u32::from_str_radix(high, 16)?) << 32
                | u64::from(u32::from_str_radix(low, 16)?),
        ))
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

/// The offset of a [`Postgres`](crate::Postgres) stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostgresOffset {
    /// The cluster's system identifier.
    pub(crate) server: String,
    pub(crate) slot: String,
    /// The oid of what puts the table in the publication.
    pub(crate) entry: u32,
    pub(crate) table: Shape,
    pub(crate) stage: Stage,
    /// Every transaction that committed before it has been read.
    pub(crate) lsn: Lsn,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    /// Nothing has been read.
    New,
    /// Nor will the rows that are there be.
    Skipping,
    /// Within the copy, or a transaction. It is never stored.
    Within,
    /// After its last row. It is never stored either.
    Sent,
    /// Just after the copy.
    Copied,
    Following,
}
