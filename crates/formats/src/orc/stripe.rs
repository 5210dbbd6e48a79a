//! The columns of one stripe are decoded side by side, a few batches at a time.

use arrow::array::ArrayRef;
use arrow::array::timezone::Tz;
use arrow::datatypes::Fields;
use futures::future::try_join_all;
use lakehead_connector::Result;
use lakehead_store::blocking;
use orc_rust::array_decoder::array_decoder_factory;
use orc_rust::stripe::Stripe;

use super::numbers::{self, ColumnDecoder};
use crate::guard::unreadable;

/// A step has this many batches, so that it is worth a thread for each share of the columns.
const STEP_BATCHES: usize = 8;
const MAX_THREADS: usize = 4;
/// Each so many rows of a step earn it one more thread.
const THREAD_ROWS: usize = 8 << 10;

pub(super) struct StripeDecoder {
    columns: Vec<ColumnDecoder>,
    rows_left: usize,
    /// That of the machine that wrote it.
    pub(super) zone: Option<Tz>,
}

impl StripeDecoder {
    /// A decoder that gives each of the stripe's columns the type of one of `fields`.
    pub(super) fn new(stripe: &Stripe, fields: &Fields) -> Result<Self> {
        let mut columns = Vec::new();
        for (position, (column, field)) in stripe.columns().iter().zip(fields).enumerate() {
            columns.push(
                match numbers::decoder(stripe, position, field.data_type())? {
                    Some(ours) => ours,
                    None => {
                        let theirs = array_decoder_factory(column, field.data_type(), stripe);
                        let mut theirs = theirs.map_err(unreadable)?;
                        Box::new(move |rows| theirs.next_batch(rows, None).map_err(unreadable))
                    }
                },
            );
        }
        Ok(Self {
            columns,
            rows_left: stripe.number_of_rows(),
            zone: numbers::writer_zone(stripe),
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.rows_left == 0
    }

    /// The columns of each of the next few batches, of at most `max_rows` together.
    pub(super) async fn step(
        &mut self,
        batch_size: usize,
        max_rows: usize,
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let rows = self
            .rows_left
            .min(batch_size.saturating_mul(STEP_BATCHES))
            .min(max_rows);
        self.rows_left -= rows;
        let sizes = move || {
            (0..rows)
                .step_by(batch_size)
                .map(move |done| batch_size.min(rows - done))
        };
        let share = self
            .columns
            .len()
            .div_ceil(rows.div_ceil(THREAD_ROWS).min(MAX_THREADS));
        let mut shares = Vec::new();
        while !self.columns.is_empty() {
            let mut columns: Vec<_> = self
                .columns
                .drain(..share.min(self.columns.len()))
                .collect();
            shares.push(blocking(move || {
                let batch = |rows| columns.iter_mut().map(|read| read(rows)).collect();
                let batches: Vec<Vec<_>> = sizes().map(batch).collect::<Result<_>>()?;
                Ok((columns, batches))
            }));
        }
        let mut whole = vec![Vec::new(); sizes().count()];
        for (columns, batches) in try_join_all(shares).await? {
            self.columns.extend(columns);
            whole
                .iter_mut()
                .zip(batches)
                .for_each(|(whole, part)| whole.extend(part));
        }
        let is_whole =
            |(batch, rows): (&Vec<ArrayRef>, _)| batch.iter().all(|column| column.len() == rows);
        match whole.iter().zip(sizes()).all(is_whole) {
            true => Ok(whole),
            false => Err(unreadable("its columns differ in length")),
        }
    }
}
