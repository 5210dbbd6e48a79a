//! Files that have gone from the listing: the rest of those that are still open is read, and any other loss is told.

use std::collections::HashSet;
use std::sync::Arc;

use lakehead_connector::Result;
use lakehead_store::{Kind, LocalDisk, Store, blocking};

use super::held::Held;
use super::{Polled, Poller};
use crate::identify::Role;
use crate::listing::Listed;
use crate::position::{GONE_FILES, Mark, Position};
use crate::reader::Fit;

/// The most that one look reads of a file that has been moved out of sight.
const MOVED_BYTES: u64 = 32 << 20;

impl Poller {
    /// Reads on in those of the `lost` files that are still open. Gives the marks again, and the ids
    /// of those.
    pub(super) async fn finish_moved(
        &self,
        mut lost: Vec<Mark>,
        held: &mut Held,
        poll: &mut Polled,
    ) -> Result<(Vec<Mark>, HashSet<u64>)> {
        let mut finished = HashSet::new();
        for mark in &mut lost {
            let Some((handle, format)) = held.reach(mark.id) else {
                continue;
            };
            let Ok(Kind::File(stamp)) = LocalDisk.kind(&handle).await else {
                continue;
            };
            if stamp == mark.stamp && !mark.has_rest {
                finished.insert(mark.id);
                continue;
            }
            let file = Listed {
                path: mark.path.clone(),
                stamp,
                format,
                is_wanted: true,
                held: Some(handle),
            };
            let (reader, from) = (Arc::clone(&self.reader), mark.clone());
            let read = blocking(move || {
                if reader.head(&file)? != Some(from.head) || reader.fit(&file, &from)? != Fit::Holds
                {
                    return Ok(None);
                }
                let until = from.offset + MOVED_BYTES;
                let (mut reading, mut chunks) = (reader.resume(&file, from)?, Vec::new());
                reader.read(&mut reading, &file, until, |chunk| chunks.push(chunk))?;
                Ok(Some((reading, chunks)))
            });
            match read.await? {
                Some((reading, chunks)) => {
                    poll.chunks.extend(chunks);
                    poll.behind += u64::from(!reading.is_at_end);
                    *mark = Mark {
                        is_draining: !reading.is_at_end,
                        ..reading.mark
                    };
                    if mark.is_draining {
                        held.keep(mark.id);
                    }
                    finished.insert(mark.id);
                }
                // It was truncated, and has another text by now.
                None => held.close(mark.id),
            }
        }
        Ok((lost, finished))
    }

    pub(super) fn note_losses(
        &self,
        cast: &[(Listed, Role)],
        mut lost: Vec<Mark>,
        finished: &HashSet<u64>,
        from: &Position,
        poll: &mut Polled,
    ) {
        let (folder, gone) = (
            &self.reader.folder,
            from.gone.iter().map(|mark| mark.id).collect::<HashSet<_>>(),
        );
        let paths: HashSet<_> = cast.iter().map(|(file, _)| &file.path).collect();
        for mark in lost.iter_mut().filter(|mark| !finished.contains(&mark.id)) {
            // Its loss has been told already, unless it was still being read.
            if gone.contains(&mark.id) && !std::mem::take(&mut mark.is_draining) {
                continue;
            }
            let Mark {
                path,
                line,
                has_rest,
                ..
            } = &*mark;
            if paths.contains(path) {
                poll.warnings.push(format!(
                    "{folder}{path} was truncated or replaced, so it is read from its start. If it \
                     was rotated, what it had from line {line} on has not landed: name a folder or a \
                     glob that holds the old file too."
                ));
            } else if *has_rest {
                poll.warnings.push(format!(
                    "{folder}{path} is gone, and was not read from line {line} on."
                ));
            }
        }
        let is_kept =
            |(rank, mark): &(usize, Mark)| *rank < GONE_FILES || finished.contains(&mark.id);
        poll.position.gone = lost
            .into_iter()
            .enumerate()
            .filter(is_kept)
            .map(|(_, mark)| mark)
            .collect();
    }
}
