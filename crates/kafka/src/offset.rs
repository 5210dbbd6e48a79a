//! Where a topic is read from, and whether it still has that.

use std::collections::BTreeMap;

use lakehead_connector::{Error, ReadContext, Result};
use serde::{Deserialize, Serialize};

use crate::client::{Extent, Offsets};

/// The leader's epoch of the record just before the next offset, in each partition where that is known.
pub(crate) type Epochs = BTreeMap<i32, i32>;

/// The offset of a [`Kafka`](crate::Kafka) stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KafkaOffset {
    /// The topic's id, if its brokers have ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    /// A partition that is not here starts at its beginning.
    pub(crate) next: Offsets,
    #[serde(default, skip_serializing_if = "Epochs::is_empty")]
    pub(crate) epochs: Epochs,
}

impl KafkaOffset {
    /// This offset with every partition of the topic `name`. Where it is past saving, it goes to
    /// `start` with a warning, or else is an error.
    pub(crate) fn resume(
        mut self,
        name: &str,
        extent: &Extent,
        start: Option<&Offsets>,
        cx: &ReadContext,
    ) -> Result<Self> {
        let restart = start.unwrap_or(&extent.first);
        let restart_or_fail = |problem: String| match start {
            Some(_) => {
                cx.warn(format!("{problem}. It goes on from where --start says."));
                Ok(())
            }
            None => Err(Error::invalid(format!(
                "{problem}. Go on from the oldest record that is there with --start earliest, or after the newest with --start latest."
            ))),
        };
        let has_other_id = self
            .id
            .as_ref()
            .zip(extent.id.as_ref())
            .is_some_and(|(then, now)| then != now);
        if has_other_id
            || self
                .next
                .keys()
                .any(|partition| !extent.first.contains_key(partition))
        {
            restart_or_fail(format!(
                "the topic {name} has been deleted and recreated since it was last read"
            ))?;
            self.next.clone_from(restart);
            self.epochs.clear();
        }
        for (partition, &first) in &extent.first {
            let (next, end) = (
                self.next.entry(*partition).or_insert(first),
                extent.end.get(partition).copied().unwrap_or(first),
            );
            let place = format!("the topic {name}, partition {partition}");
            if *next < first {
                restart_or_fail(format!(
                    "in {place}, the offsets {next} to {} expired before they were read",
                    first - 1
                ))?;
            } else if *next > end {
                restart_or_fail(format!(
                    "{place} ends at offset {end}, and was read up to {next}, so it has been cut or recreated"
                ))?;
            } else {
                continue;
            }
            *next = restart.get(partition).copied().unwrap_or(first);
            self.epochs.remove(partition);
        }
        Ok(Self {
            id: extent.id.clone().or(self.id),
            ..self
        })
    }
}
