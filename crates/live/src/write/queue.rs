//! Group commit: appends that arrive during one sync share the next frame, and the next sync.

use std::sync::Arc;
use std::time::SystemTime;

use lakehead_connector::{Error, Result};
use lakehead_table::{Positions, Step};
use tokio::sync::oneshot;
use tokio::task::{block_in_place, spawn_blocking};

use super::view::{Exclusive, State};
use super::{Writer, locked};
use crate::log::{Body, Group};
use crate::rows::Shape;

/// A frame takes no further append once it has this many bytes of rows.
const FULL_FRAME_BYTES: usize = 32 << 20;

/// A resource for a table's context. It says that each append comes from a thread that is blocked on
/// a runtime of several threads, and has nothing else to do. The sync is then done on that thread,
/// since going to another and back takes as long as a fast disk does.
#[derive(Debug)]
pub struct BlockingCallers;

pub(super) struct Request {
    shape: Arc<Shape>,
    groups: Vec<Group>,
    step: Option<Step>,
    reply: oneshot::Sender<Result<bool>>,
}

impl Writer {
    /// Adds rows to the log. Returns false if `step` shows them to be a repeat.
    pub(super) async fn enqueue(
        self: &Arc<Self>,
        shape: Arc<Shape>,
        groups: Vec<Group>,
        step: Option<Step>,
    ) -> Result<bool> {
        let (reply, mut answer) = oneshot::channel();
        let may_block = self
            .format
            .location()
            .cx
            .resource::<BlockingCallers>()
            .is_some();
        locked(&self.queue).push(Request {
            shape: Arc::clone(&shape),
            groups,
            step,
            reply,
        });
        loop {
            // Whoever gets the state writes for all who wait. It answers before it lets go.
            tokio::select! {
                biased;
                answer = &mut answer => {
                    return answer.unwrap_or_else(|_| Err(Error::invalid("the append was cut off.").with_unknown_outcome()));
                }
                mut state = Arc::clone(&self.state).lock_owned() => {
                    // A wait for another process stays off the caller's thread, so that it can be cancelled.
                    if may_block && state.reserve(&shape) {
                        block_in_place(|| self.serve(&mut state));
                    } else {
                        let writer = Arc::clone(self);
                        spawn_blocking(move || writer.serve(&mut state));
                    }
                }
            }
        }
    }

    fn serve(&self, state: &mut State) {
        let mut served = Vec::new();
        let outcome = state.exclusively(self, |exclusive| {
            served = self.dequeue();
            exclusive.append(&mut served)
        });
        if served.is_empty() && outcome.is_err() {
            served = self.dequeue();
        }
        for (index, request) in served.into_iter().enumerate() {
            let answer = outcome
                .as_ref()
                .map_err(Error::clone)
                .and_then(|answers| answers[index].clone());
            // Its task may have been cancelled.
            let _ = request.reply.send(answer);
        }
    }

    fn dequeue(&self) -> Vec<Request> {
        let (mut queue, mut bytes) = (locked(&self.queue), 0);
        queue.retain(|request| !request.reply.is_closed());
        let has_room = |request: &&Request| {
            let before = bytes;
            bytes += request
                .groups
                .iter()
                .map(|group| group.data.len())
                .sum::<usize>();
            before < FULL_FRAME_BYTES
        };
        let count = queue.iter().take_while(has_room).count();
        queue.drain(..count).collect()
    }
}

impl Exclusive<'_> {
    /// Writes one frame for those of `requests` that are in order, and returns the answer to each.
    fn append(&mut self, requests: &mut [Request]) -> Result<Vec<Result<bool>>> {
        let admitted: Vec<_> = requests
            .iter()
            .map(|request| self.admit(&request.shape))
            .collect();
        if self.view.end != self.turn.end() {
            self.reload()?;
        }
        let (mut moved, mut groups) = (Positions::new(), Vec::new());
        let mut accept = |request: &mut Request| {
            if let Some(step) = &request.step {
                let current = |stream: &str| moved.get(stream).or(self.view.positions.get(stream));
                match step.take(current(step.stream()), &self.writer.format.location().root)? {
                    Some(position) => moved.insert(step.stream().to_owned(), position),
                    None => return Ok(false),
                };
            }
            groups.append(&mut request.groups);
            Ok(true)
        };
        let answers = requests
            .iter_mut()
            .zip(admitted)
            .map(|(request, admitted)| admitted.and_then(|()| accept(request)));
        let answers = answers.collect();
        if !groups.is_empty() || !moved.is_empty() {
            let (written, positions) = (SystemTime::now(), moved.clone().into_iter().collect());
            self.turn.append(&Body::Rows {
                written,
                positions,
                groups,
            })?;
            self.view.positions.extend(moved);
            self.view.end = self.turn.end();
            self.writer.backlog.add(self.view.end, written);
        }
        Ok(answers)
    }
}
