//! An epoch whose text is no longer in memory.

use std::collections::HashMap;
use std::sync::Arc;

use lakehead_connector::{Error, Result};
use lakehead_store::blocking;

use super::Poller;
use crate::chunk::Chunk;
use crate::position::{Mark, Position};
use crate::rotation;

impl Poller {
    /// The text of an epoch that is planned a second time, wherever its files are now.
    pub(crate) async fn read_again(&self, from: Position, to: Position) -> Result<Vec<Chunk>> {
        let (from, to) = (self.in_full(&from).await?, self.in_full(&to).await?);
        let (files, roles) = self.roles(&to).await?;
        let reader = Arc::clone(&self.reader);
        blocking(move || {
            let starts: HashMap<_, _> = from.marks().map(|mark| (mark.id, mark)).collect();
            let has_moved_on = |mark: &&Mark| {
                starts
                    .get(&mark.id)
                    .is_some_and(|start| start.offset < mark.offset)
            };
            let mut ends: Vec<_> = to
                .files
                .iter()
                .chain(to.gone.iter().filter(has_moved_on))
                .collect();
            ends.sort_by(|a, b| rotation::age(&a.path).cmp(&rotation::age(&b.path)));
            let mut chunks = Vec::new();
            for end in ends {
                let start = starts.get(&end.id).map_or(
                    Mark::unread(end.id, end.path.clone(), end.stamp, end.head),
                    |&mark| mark.clone(),
                );
                let Some(mut left) = end
                    .offset
                    .checked_sub(start.offset)
                    .filter(|&left| left > 0)
                else {
                    continue;
                };
                let gone = || {
                    Error::not_found(format!(
                        "{}{} is gone, so its epoch cannot be read again",
                        reader.folder, end.path
                    ))
                };
                let file = &files[roles
                    .iter()
                    .position(|role| *role == Some(end.id))
                    .ok_or_else(gone)?];
                let take = |mut chunk: Chunk| {
                    chunk.text.truncate(left as usize);
                    left -= chunk.text.len() as u64;
                    chunks.push(chunk);
                };
                reader.read(&mut reader.resume(file, start)?, file, end.offset, take)?;
            }
            Ok(chunks)
        })
        .await
    }
}
