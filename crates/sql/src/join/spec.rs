//! What a join is to do, and how its rows are put together.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;

use crate::batches::batch_of;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Build,
    Probe,
}

/// A column of one side, by its position.
pub(crate) type Source = (Side, usize);

/// Which rows of one side come out on their own, with nulls for any columns of the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Keep {
    None,
    Matched,
    Unmatched,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Kind {
    /// Whether each pair of rows that match comes out.
    pub(crate) pairs: bool,
    pub(crate) build: Keep,
    pub(crate) probe: Keep,
}

/// What a pair of rows must meet, beside having equal keys.
#[derive(Debug)]
pub(crate) struct Pairing {
    pub(crate) condition: PhysicalExprRef,
    /// What it reads.
    pub(crate) sources: Vec<Source>,
    pub(crate) schema: SchemaRef,
}

#[derive(Debug)]
pub(crate) struct Join {
    pub(crate) kind: Kind,
    /// Each on the build side, and then on the probe side. With none, every row meets every other.
    pub(crate) keys: Vec<[PhysicalExprRef; 2]>,
    pub(crate) nulls_match: bool,
    pub(crate) pairing: Option<Pairing>,
    /// What it gives.
    pub(crate) sources: Vec<Source>,
    pub(crate) schema: SchemaRef,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Build => Self::Probe,
            Self::Probe => Self::Build,
        }
    }
}

impl Kind {
    pub(crate) const INNER: Self = Self {
        pairs: true,
        build: Keep::None,
        probe: Keep::None,
    };

    pub(crate) fn keeps(self, side: Side) -> Keep {
        match side {
            Side::Build => self.build,
            Side::Probe => self.probe,
        }
    }

    pub(crate) fn swapped(self) -> Self {
        Self {
            build: self.probe,
            probe: self.build,
            ..self
        }
    }

    /// Whether the columns of `side` are null in some rows, for want of a match.
    pub(crate) fn pads(self, side: Side) -> bool {
        self.keeps(side.other()) == Keep::Unmatched
    }

    pub(super) fn name(self) -> &'static str {
        match (self.pairs, self.build, self.probe) {
            (true, Keep::None, Keep::None) => "inner",
            (true, Keep::None, _) => "right",
            (true, _, Keep::None) => "left",
            (true, _, _) => "full",
            (false, Keep::Matched, _) => "left semi",
            (false, Keep::Unmatched, _) => "left anti",
            (false, _, Keep::Matched) => "right semi",
            (false, _, _) => "right anti",
        }
    }
}

impl Join {
    pub(super) fn keys_of(&self, side: Side, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let values = |key: &[PhysicalExprRef; 2]| {
            key[side as usize]
                .evaluate(rows)?
                .into_array(rows.num_rows())
        };
        self.keys.iter().map(values).collect()
    }

    /// Those `rows` of one side that come out on their own, given which have `matched`.
    pub(super) fn lone_rows(
        &self,
        side: Side,
        rows: &RecordBatch,
        matched: impl Fn(usize) -> bool,
    ) -> Result<RecordBatch> {
        let is_wanted = self.kind.keeps(side) == Keep::Matched;
        let kept = BooleanBuffer::collect_bool(rows.num_rows(), |row| matched(row) == is_wanted);
        let (count, kept) = (kept.count_set_bits(), BooleanArray::new(kept, None));
        let column = |(&(from, position), field): (&Source, &arrow::datatypes::FieldRef)| match from
            == side
        {
            true => Ok(filter(rows.column(position), &kept)?),
            false => Ok(new_null_array(field.data_type(), count)),
        };
        let columns = self.sources.iter().zip(self.schema.fields()).map(column);
        batch_of(&self.schema, columns.collect::<Result<_>>()?, count)
    }
}
