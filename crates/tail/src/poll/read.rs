//! Shares a look's budget among the files, and reads them.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::Result;
use lakehead_formats::Naming;
use lakehead_store::blocking;

use super::{FILES_AT_ONCE, Memory, Polled, Poller};
use crate::identify::Role;
use crate::listing::Listed;
use crate::position::Mark;
use crate::reader::Reading;

/// About how much larger text is than its compressed file.
const COMPRESSION: u64 = 10;

/// One file's share of a poll.
pub(super) struct Errand {
    file: Listed,
    mark: Mark,
    until: u64,
    keeps_records: bool,
    reading: Option<Reading>,
}

/// What is to be read of the files in `cast`, and those that are passed over. New ones get ids from `next_id` on.
pub(super) fn share_out(
    cast: Vec<(Listed, Role)>,
    mut next_id: u64,
    mut budget: Option<u64>,
    poll: &mut Polled,
    memory: &mut Memory,
) -> (Vec<Errand>, Vec<(Listed, Role)>) {
    let (mut errands, mut passed) = (Vec::new(), Vec::new());
    for (file, role) in cast {
        let unread = |id, head| Mark::unread(id, file.path.clone(), file.stamp, head);
        let keeps_records = budget.is_some() && !matches!(role, Role::Spent(_));
        let mark = match role {
            Role::Known(mark) => Mark {
                path: file.path.clone(),
                has_rest: mark.has_rest || mark.stamp != file.stamp,
                stamp: file.stamp,
                is_draining: false,
                ..mark
            },
            Role::New(head) => {
                next_id += 1;
                unread(next_id - 1, head)
            }
            Role::Spent(mark) => unread(mark.id, mark.head),
            Role::Copy(_) | Role::Unknown => {
                passed.push((file, role));
                continue;
            }
        };
        let rest = match Naming::is_compressed(&file.path) {
            true => (file.stamp.size * COMPRESSION)
                .saturating_sub(mark.offset)
                .max(file.stamp.size),
            false => file.stamp.size.saturating_sub(mark.offset).max(1),
        };
        if !mark.has_rest || memory.is_waiting(&mark) {
            poll.position.files.push(mark);
            continue;
        }
        let share = budget
            .filter(|_| keeps_records)
            .map_or(u64::MAX, |left| if rest < left { rest + 1 } else { left });
        budget = budget.map(|left| left.saturating_sub(if keeps_records { share } else { 0 }));
        poll.behind += rest.saturating_sub(share);
        if share > 0 {
            let reading = memory
                .readings
                .remove(&file.path)
                .filter(|reading| reading.mark == mark);
            errands.push(Errand {
                until: mark.offset.saturating_add(share),
                file,
                mark,
                keeps_records,
                reading,
            });
        } else if mark.offset > 0 {
            poll.position.files.push(mark);
        }
    }
    (errands, passed)
}

impl Poller {
    pub(super) async fn run(
        &self,
        errands: Vec<Errand>,
        poll: &mut Polled,
        memory: &mut Memory,
    ) -> Result<()> {
        let run = |Errand {
                       file,
                       mark,
                       until,
                       keeps_records,
                       reading,
                   }: Errand| {
            let reader = Arc::clone(&self.reader);
            blocking(move || {
                let (mut reading, mut chunks) = (
                    reading.map_or_else(|| reader.resume(&file, mark), Ok)?,
                    Vec::new(),
                );
                reader.read(&mut reading, &file, until, |chunk| {
                    chunks.extend(keeps_records.then_some(chunk))
                })?;
                Ok((reading, chunks))
            })
        };
        memory.readings.clear();
        let mut done = stream::iter(errands).map(run).buffered(FILES_AT_ONCE);
        while let Some((reading, chunks)) = done.try_next().await? {
            let mark = reading.mark.clone();
            poll.chunks.extend(chunks);
            poll.behind = poll.behind.max(u64::from(!reading.is_at_end));
            if reading.is_at_end && mark.has_rest {
                memory.waiting.insert(mark.path.clone(), mark.clone());
            } else if reading.is_worth_keeping() && memory.readings.len() < FILES_AT_ONCE {
                memory.readings.insert(mark.path.clone(), reading);
            }
            poll.position.files.push(mark);
        }
        Ok(())
    }
}
