//! Reads and writes the positions of a file's deleted rows.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_table::{DataFile, DeletedRows, Deletes, Purpose, TableLocation, vector};
use roaring::RoaringTreemap;
use serde_json::json;
use uuid::Uuid;

use crate::actions::{DeletionVector, unreadable};
use crate::paths;

/// A relative path ends in a UUID of this many characters.
const UUID_CHARACTERS: usize = 20;
/// The first byte of a file of vectors.
const FILE_VERSION: u8 = 1;
/// A reader of one vector fetches its whole file, so that takes no more once it has this many bytes.
const SHARED_BYTES: usize = 256 << 10;
const FILES_AT_ONCE: usize = 16;

/// Stores a vector for each set of positions. Small ones share a file.
pub(crate) async fn write(
    location: &TableLocation,
    positions: &[(DataFile, RoaringTreemap)],
) -> Result<Vec<Deletes>> {
    let mut bytes = 0;
    let is_full = |(_, rows): &(DataFile, RoaringTreemap)| {
        bytes += rows.serialized_size();
        let is_full = bytes >= SHARED_BYTES;
        bytes *= usize::from(!is_full);
        is_full
    };
    let files = Vec::from_iter(
        positions
            .split_inclusive(is_full)
            .map(|shared| write_file(location, shared)),
    );
    stream::iter(files)
        .buffered(FILES_AT_ONCE)
        .try_concat()
        .await
}

async fn write_file(
    location: &TableLocation,
    positions: &[(DataFile, RoaringTreemap)],
) -> Result<Vec<Deletes>> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("a deletion vector cannot be written: {cause}"))
    };
    let id = Uuid::parse_str(&Purpose::vectors_id()).map_err(|error| failed(&error))?;
    let (mut file, mut all) = (vec![FILE_VERSION], Vec::new());
    for (_, rows) in positions {
        let vector = DeletionVector {
            storage_type: "u".to_owned(),
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset: Some(
                i32::try_from(file.len())
                    .map_err(|error| failed(&error))?
                    .unsigned_abs(),
            ),
            size_in_bytes: vector::append(rows, &mut file).map_err(|error| failed(&error))?,
            cardinality: rows.len(),
        };
        all.push(vector.to_deletes(&location.root));
    }
    if let Some(path) = all.first().and_then(|deletes| deletes.path.as_ref()) {
        location.store.put_new(path, file.into()).await?;
    }
    Ok(all)
}

impl DeletionVector {
    /// As the table layer knows it, in the table at `root`.
    pub(crate) fn to_deletes(&self, root: &str) -> Deletes {
        Deletes {
            descriptor: json!(self).to_string(),
            rows: self.cardinality,
            path: self.path(root),
            size: self.size_in_bytes.into(),
            source: Arc::new(self.clone()),
        }
    }

    /// `None` if it is inline, or has no proper place.
    fn path(&self, root: &str) -> Option<String> {
        match self.storage_type.as_str() {
            "i" => None,
            "p" => paths::resolve(&self.path_or_inline_dv, root).ok(),
            _ => Some(format!("{root}{}", relative_path(&self.path_or_inline_dv)?)),
        }
    }

    async fn read(&self, location: &TableLocation) -> Result<RoaringTreemap> {
        let root = &location.root;
        let malformed = || {
            unreadable("a deletion vector has no proper place")
                .at(format_args!("the log of {root}"))
        };
        if self.storage_type == "i" {
            let bytes = z85::decode(&self.path_or_inline_dv).map_err(|_| malformed())?;
            return vector::positions(&bytes, self.cardinality)
                .map_err(|error| error.at(format_args!("a deletion vector in the log of {root}")));
        }
        let path = self.path(root).ok_or_else(malformed)?;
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
        let framed = bytes.get(self.offset.unwrap_or(1) as usize..);
        vector::unframed(framed.unwrap_or_default())
            .and_then(|bitmap| vector::positions(bitmap, self.cardinality))
            .map_err(|error| error.in_file(&path))
    }
}

impl DeletedRows for DeletionVector {
    fn positions<'a>(&'a self, table: &'a TableLocation) -> BoxFuture<'a, Result<RoaringTreemap>> {
        self.read(table).boxed()
    }
}

fn relative_path(text: &str) -> Option<String> {
    let (folder, id) = text.split_at_checked(text.len().checked_sub(UUID_CHARACTERS)?)?;
    let id = Uuid::from_slice(&z85::decode(id).ok()?).ok()?;
    Some(format!(
        "{folder}{}deletion_vector_{id}.bin",
        if folder.is_empty() { "" } else { "/" }
    ))
}
