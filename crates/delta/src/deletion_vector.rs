//! Reads the positions of a file's deleted rows.

use std::sync::Arc;

use bytes::Buf;
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_table::TableLocation;
use roaring::RoaringTreemap;

use crate::actions::{DeletionVector, unreadable};
use crate::paths;

/// What a bitmap in the portable format starts with.
const MAGIC: u32 = 1_681_511_377;
/// A relative path ends in a UUID of this many characters.
const UUID_CHARACTERS: usize = 20;

impl DeletionVector {
    /// The positions, in ascending order.
    pub(crate) async fn read(&self, location: &TableLocation) -> Result<Arc<[u64]>> {
        let (root, text) = (&location.root, &self.path_or_inline_dv);
        let malformed = || {
            unreadable("a deletion vector has no proper place")
                .at(format_args!("the log of {root}"))
        };
        let path = match self.storage_type.as_str() {
            "i" => {
                let bytes = z85::decode(text).map_err(|_| malformed())?;
                return self.positions(&bytes).map_err(|error| {
                    error.at(format_args!("a deletion vector in the log of {root}"))
                });
            }
            "p" => paths::resolve(text, root)?,
            _ => format!("{root}{}", relative_path(text).ok_or_else(malformed)?),
        };
        let bytes = match location
            .files
            .access
            .store(&path, &location.cx)?
            .read(&path)
            .await
        {
            Err(error) if *error.kind() == ErrorKind::NotFound => {
                Err(Error::conflict(format!("{path} is gone."))
                    .about(&path)
                    .with_hint("Run the query again, or restore the file."))
            }
            outcome => outcome,
        }?;
        let bitmap = self
            .framed(&bytes)
            .ok_or_else(|| unreadable("it is cut short, or fails its checksum"));
        bitmap
            .and_then(|bitmap| self.positions(bitmap))
            .map_err(|error| error.in_file(&path))
    }

    /// In a file, a bitmap lies between its length and its checksum.
    fn framed<'a>(&self, file: &'a [u8]) -> Option<&'a [u8]> {
        let mut rest = file.get(self.offset.unwrap_or(1) as usize..)?;
        let length = rest
            .try_get_u32()
            .ok()
            .filter(|&length| length == self.size_in_bytes)?;
        let (bitmap, mut rest) = rest.split_at_checked(length as usize)?;
        (rest.try_get_u32().ok()? == crc32fast::hash(bitmap)).then_some(bitmap)
    }

    fn positions(&self, mut bitmap: &[u8]) -> Result<Arc<[u64]>> {
        if bitmap.try_get_u32_le() != Ok(MAGIC) {
            return Err(unreadable("it is no bitmap in the portable format"));
        }
        match RoaringTreemap::deserialize_from(bitmap).map_err(unreadable)? {
            rows if rows.len() == self.cardinality => Ok(rows.into_iter().collect()),
            rows => Err(unreadable(format_args!(
                "it has {} rows, and the log says {}",
                rows.len(),
                self.cardinality
            ))),
        }
    }
}

fn relative_path(text: &str) -> Option<String> {
    let (folder, id) = text.split_at_checked(text.len().checked_sub(UUID_CHARACTERS)?)?;
    let id = uuid::Uuid::from_slice(&z85::decode(id).ok()?).ok()?;
    Some(format!(
        "{folder}{}deletion_vector_{id}.bin",
        if folder.is_empty() { "" } else { "/" }
    ))
}
