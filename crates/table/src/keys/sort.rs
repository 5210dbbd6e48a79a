//! Puts a file's rows in the order of their primary key, so that a page's bounds tell whether it has one.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{SortColumn, concat, interleave_record_batch, lexsort_to_indices};
use arrow::row::{RowConverter, Rows, SortField};
use async_stream::try_stream;
use futures::{Stream, TryStreamExt};
use lakehead_connector::{DataReader, Result};

const BATCH_ROWS: usize = 8192;

/// The rows of `batches`, sorted by the columns at the positions `key`.
pub(crate) fn sorted(batches: Vec<RecordBatch>, key: &[usize]) -> Result<Vec<RecordBatch>> {
    if key.is_empty() || batches.is_empty() {
        return Ok(batches);
    }
    let whole = |&position: &usize| {
        let parts = Vec::from_iter(batches.iter().map(|batch| batch.column(position).as_ref()));
        Ok(SortColumn {
            values: concat(&parts)?,
            options: None,
        })
    };
    let order = lexsort_to_indices(&key.iter().map(whole).collect::<Result<Vec<_>>>()?, None)?;
    if order.values().is_sorted() {
        return Ok(batches);
    }
    let each = batches.iter().enumerate();
    let places = each.flat_map(|(index, batch)| {
        (0..batch.num_rows() as u32).map(move |row| (index as u32, row))
    });
    let (places, sources) = (Vec::from_iter(places), Vec::from_iter(&batches));
    let gather = |rows: &[u32]| {
        let places = rows.iter().map(|&row| places[row as usize]);
        let places = Vec::from_iter(places.map(|(index, row)| (index as usize, row as usize)));
        Ok(interleave_record_batch(&sources, &places)?)
    };
    order.values().chunks(BATCH_ROWS).map(gather).collect()
}

/// One input of a merge: the rest of its last batch, with the keys of the whole of that.
struct Cursor {
    reader: DataReader<RecordBatch>,
    rest: RecordBatch,
    keys: Rows,
}

/// The rows of all `inputs`. They are sorted by the columns at `key` if each input is. A batch of each is in memory.
pub(crate) fn merge_sorted(
    inputs: Vec<DataReader<RecordBatch>>,
    key: Vec<usize>,
) -> impl Stream<Item = Result<RecordBatch>> {
    try_stream! {
        let (mut drained, mut cursors, mut converter) = (inputs, Vec::<Cursor>::new(), None);
        loop {
            while let Some(mut reader) = drained.pop() {
                match reader.try_next().await? {
                    Some(rest) if rest.num_rows() == 0 => drained.push(reader),
                    Some(rest) => {
                        let keys = encode(&mut converter, rest.project(&key)?.columns())?;
                        cursors.push(Cursor { reader, rest, keys });
                    }
                    None => {}
                }
            }
            let last = |cursor: &Cursor| cursor.keys.row(cursor.keys.num_rows() - 1).owned();
            let Some(limit) = cursors.iter().map(last).min() else { break };
            let taken = cursors.iter_mut().map(|cursor| {
                let (all, rest) = (cursor.keys.num_rows(), cursor.rest.num_rows());
                let end = (all - rest..all).rfind(|&row| cursor.keys.row(row) <= limit.row());
                let count = end.map_or(0, |row| row + 1 + rest - all);
                let head = cursor.rest.slice(0, count);
                cursor.rest = cursor.rest.slice(count, rest - count);
                head
            });
            for batch in sorted(taken.filter(|batch| batch.num_rows() > 0).collect(), &key)? {
                yield batch;
            }
            drained.extend(cursors.extract_if(.., |cursor| cursor.rest.num_rows() == 0).map(|cursor| cursor.reader));
        }
    }
}

fn encode(converter: &mut Option<RowConverter>, keys: &[ArrayRef]) -> Result<Rows> {
    let fields = keys
        .iter()
        .map(|key| SortField::new(key.data_type().clone()));
    let converter = match converter {
        Some(converter) => converter,
        none => none.insert(RowConverter::new(fields.collect())?),
    };
    Ok(converter.convert_columns(keys)?)
}
