//! Checks the counts and sizes that the library takes on trust. It reserves memory by them, and a
//! reservation that fails ends the process. Any other damage is left for the library to find.

use lakehead_connector::Result;
use orc_rust::compression::{Compression, CompressionType};
use orc_rust::proto::stream::Kind;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::DataType;
use orc_rust::stripe::{Stripe, StripeMetadata};

use super::numbers::Integers;
use crate::guard::unreadable;
use crate::varint;

/// Snappy cannot make bytes grow by this factor.
const SNAPPY_RATIO: u64 = 32;
/// A size may exceed its count by this much.
const HARMLESS: u64 = 1 << 24;

/// Checks the size that each compressed block of a stream claims. Only Snappy's claim one.
pub(super) fn check_blocks(mut stream: &[u8], compression: Option<Compression>) -> Result<()> {
    let codec = compression.map(|compression| compression.compression_type());
    if !matches!(codec, Some(CompressionType::Snappy)) {
        return Ok(());
    }
    while let Some(&[low, middle, high]) = stream.split_off(..3) {
        let header = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let Some(mut block) = stream.split_off(..header >> 1) else {
            break;
        };
        let (is_compressed, most) = (header & 1 == 0, block.len() as u64 * SNAPPY_RATIO);
        if is_compressed && varint::unsigned(&mut block).is_some_and(|length| length > most) {
            return Err(unreadable("a block counts more than it holds"));
        }
    }
    Ok(())
}

/// Checks the stripes' counts of rows, which are all that `count(*)` reads, against the file's
/// total. A total that was never written reads as zero.
pub(super) fn check_rows(file: &FileMetadata) -> Result<()> {
    let stripes = file.stripe_metadatas().iter();
    let rows: u128 = stripes
        .map(|stripe| u128::from(stripe.number_of_rows()))
        .sum();
    match file.number_of_rows() == 0 || rows == u128::from(file.number_of_rows()) {
        true => Ok(()),
        false => Err(unreadable("its footer's counts of rows disagree")),
    }
}

/// Checks the sizes of dictionaries, lists and maps against the counts of their values. Those leave
/// nulls out, so only a size that is far beyond them is refused.
pub(super) fn check_stripe(
    streams: &Stripe,
    stripe: &StripeMetadata,
    file: &FileMetadata,
) -> Result<()> {
    let most = |column: u32| {
        let known = stripe.column_statistics().get(column as usize);
        let known = known.or(file.column_file_statistics().get(column as usize));
        let values = known.map_or(u64::from(u32::MAX), |statistics| {
            statistics.number_of_values()
        });
        values.saturating_add(HARMLESS)
    };
    let mut columns = streams.columns().to_vec();
    while let Some(column) = columns.pop() {
        let children = column.children();
        let mut fits = column.dictionary_size() as u64 <= most(column.column_id());
        if let DataType::List { .. } | DataType::Map { .. } = column.data_type() {
            let lengths = streams.stream_map().get(&column, Kind::Length);
            let lengths = Integers::new(lengths, column.encoding().kind(), false);
            fits &= lengths.greatest_sum() <= most(children[0].column_id()).into();
        }
        if !fits {
            return Err(unreadable(format_args!(
                "column {} counts more than it holds",
                column.name()
            )));
        }
        columns.extend(children);
    }
    Ok(())
}
