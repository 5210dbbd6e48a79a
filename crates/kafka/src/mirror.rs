//! Tells a consumer group how far the sink has got, on a thread of its own, so that a slow group
//! holds nothing up.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use lakehead_connector::ReadContext;
use rdkafka::consumer::{CommitMode, Consumer};
use tokio::sync::oneshot;

use crate::client::{Client, Offsets};

/// How long a job's end waits for the group.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Mirror {
    /// Each comes with a sender that is dropped once it has been dealt with.
    updates: mpsc::Sender<(Offsets, oneshot::Sender<()>)>,
    cx: ReadContext,
}

impl Mirror {
    pub(crate) fn start(client: Arc<Client>, cx: &ReadContext) -> Self {
        let ((updates, waiting), warned) = (
            mpsc::channel::<(Offsets, oneshot::Sender<()>)>(),
            cx.clone(),
        );
        std::thread::spawn(move || {
            let mut has_failed = false;
            while let Ok(first) = waiting.recv() {
                let (offsets, _done) = waiting.try_iter().last().unwrap_or(first);
                let outcome = client
                    .list(&offsets)
                    .and_then(|list| client.consumer.commit(&list, CommitMode::Sync));
                if let (Err(error), false) = (
                    &outcome,
                    std::mem::replace(&mut has_failed, outcome.is_err()),
                ) {
                    warn(&warned, error);
                }
            }
        });
        Self {
            updates,
            cx: cx.clone(),
        }
    }

    pub(crate) async fn tell(&self, offsets: &Offsets, waits: bool) {
        let (done, answer) = oneshot::channel();
        if self.updates.send((offsets.clone(), done)).is_ok()
            && waits
            && tokio::time::timeout(PATIENCE, answer).await.is_err()
        {
            warn(&self.cx, &"it does not answer");
        }
    }
}

fn warn(cx: &ReadContext, why: &dyn std::fmt::Display) {
    cx.warn(format!(
        "the consumer group was not told the offsets, which only lag tools need: {why}"
    ));
}
