//! The bytes of a deletion vector, which Delta and Iceberg share.

use bytes::{Buf, BufMut};
use lakehead_connector::{Error, Result};
use roaring::RoaringTreemap;

/// What a bitmap in the portable format starts with.
const MAGIC: u32 = 1_681_511_377;

/// Adds the bitmap of `rows` to a file, between its length and its checksum, and returns that length.
pub fn append(rows: &RoaringTreemap, file: &mut Vec<u8>) -> std::io::Result<u32> {
    let mut bitmap = MAGIC.to_le_bytes().to_vec();
    rows.serialize_into(&mut bitmap)?;
    file.put_u32(bitmap.len() as u32);
    file.put_slice(&bitmap);
    file.put_u32(crc32fast::hash(&bitmap));
    Ok(bitmap.len() as u32)
}

/// The bitmap that this part of a file starts with.
pub fn unframed(mut bytes: &[u8]) -> Result<&[u8]> {
    let parts = bytes
        .try_get_u32()
        .ok()
        .and_then(|length| bytes.split_at_checked(length as usize));
    match parts {
        Some((bitmap, rest)) if rest.starts_with(&crc32fast::hash(bitmap).to_be_bytes()) => {
            Ok(bitmap)
        }
        _ => Err(damaged("is cut short, or fails its checksum")),
    }
}

/// The positions in a bitmap, of which the table's metadata has the `count`.
pub fn positions(mut bitmap: &[u8], count: u64) -> Result<RoaringTreemap> {
    if bitmap.try_get_u32_le() != Ok(MAGIC) {
        return Err(damaged("is no bitmap in the portable format"));
    }
    match RoaringTreemap::deserialize_from(bitmap) {
        Ok(rows) if rows.len() == count => Ok(rows),
        Ok(rows) => Err(damaged(&format!(
            "has {} rows, and the metadata says {count}",
            rows.len()
        ))),
        Err(error) => Err(damaged(&format!("cannot be read ({error})"))),
    }
}

fn damaged(problem: &str) -> Error {
    Error::damaged(format!("the deletion vector {problem}.")).with_hint("Restore it.")
}
