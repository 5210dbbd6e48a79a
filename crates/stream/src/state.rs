//! Where a job stands, and how each epoch moves it on.

use std::time::{Duration, Instant};

use arrow::datatypes::Fields;
use futures::{StreamExt, stream};
use lakehead_connector::{Advance, Error, Result};
use lakehead_planner::{Offset, Stream};
use lakehead_store::blocking;

use crate::epochs::{Epochs, Event};
use crate::landing::{Landing, Setting};
use crate::planner::Planner;
use crate::position::Position;
use crate::rejects::{Reject, Rejects};
use crate::sinking::plan_again;
use crate::{Control, Health};

/// How often the lag is asked for within a long epoch.
const REPORT: Duration = Duration::from_secs(1);

pub(crate) struct State {
    pub(crate) stream: Stream,
    /// `None` for a source that has no position.
    pub(crate) name: Option<String>,
    /// The position that the sink has.
    pub(crate) stored: Option<String>,
    /// Whether it had none when the job started.
    pub(crate) is_new: bool,
    pub(crate) at: Offset,
    /// The columns that the position had when the job started.
    pub(crate) known: Fields,
    pub(crate) is_unsaved: bool,
    /// Whether the sink has failed a commit that can be tried again.
    pub(crate) is_commit_refused: bool,
    pub(crate) is_out_of_touch: bool,
    pub(crate) rejects: Option<Rejects>,
}

impl State {
    /// Lands epochs until they end or fail.
    pub(crate) async fn land(
        &mut self,
        epochs: Epochs,
        setting: &Setting<'_>,
        planner: &Planner<'_>,
    ) -> Result<()> {
        let control = epochs.control.clone();
        let start = stream::iter(self.is_unsaved.then(|| Ok(Event::End(self.at.clone()))));
        let mut events = start.chain(epochs.read(&self.stream, self.at.clone()));
        let (mut open, mut reported) = (None::<Landing<'_>>, Instant::now());
        let outcome = async {
            while let Some(event) = events.next().await.transpose()? {
                let begin = || {
                    Landing::new(
                        setting,
                        control.progress().epochs,
                        self.stored.as_deref().unwrap_or_default(),
                    )
                };
                match event {
                    Event::Rows(_) if self.stream.primary_key() != planner.source_key => {
                        return Err(plan_again(&setting.plan.source));
                    }
                    Event::Rows(batch) => {
                        control.update(|progress| progress.records += batch.num_rows() as u64);
                        open.get_or_insert_with(begin).take(batch).await?;
                        if reported.elapsed() < REPORT {
                            continue;
                        }
                    }
                    Event::End(offset)
                        if offset == self.at && open.is_none() && !self.is_unsaved => {}
                    Event::End(offset) => {
                        self.check(open.get_or_insert_with(begin), setting, planner, &control)?;
                        if let Some(landing) = open.take() {
                            let records = landing.records;
                            if let Err(error) =
                                self.commit(landing, offset, setting, &control).await
                            {
                                self.is_commit_refused = self.name.is_some();
                                control.update(|progress| progress.records -= records);
                                return Err(error);
                            }
                        }
                    }
                    Event::Quiet => {}
                }
                reported = Instant::now();
                self.report(setting, &control);
            }
            Ok(())
        }
        .await;
        if let Some(landing) = open {
            control.update(|progress| progress.records -= landing.records);
            landing.abort().await;
        }
        outcome
    }

    fn report(&mut self, setting: &Setting<'_>, control: &Control) {
        let lag = self.stream.lag(&self.at);
        let had_lag = control
            .update(|progress| std::mem::replace(&mut progress.lag, lag))
            .is_some();
        // A source that could tell its lag and no longer can has lost touch with its server.
        self.is_out_of_touch = lag.is_none() && (had_lag || self.is_out_of_touch);
        let mut vitals = control.vitals();
        vitals.health = if self.is_out_of_touch {
            Health::Waiting
        } else {
            Health::Running
        };
        vitals.maintenance = setting
            .sinking
            .and_then(|sinking| sinking.job.maintenance());
    }

    /// Refuses to commit an epoch whose bad records have done harm.
    fn check(
        &self,
        landing: &Landing<'_>,
        setting: &Setting<'_>,
        planner: &Planner<'_>,
        control: &Control,
    ) -> Result<()> {
        if self.is_new && control.progress().rows == 0 {
            check_some_can_pass(&landing.rejects, landing.records)?;
        }
        // The epoch is read again, without the columns that only bad records have.
        let has_strays = || {
            setting
                .sinking
                .is_some_and(|sinking| !planner.to_hold(sinking).is_empty())
        };
        match !landing.rejects.is_empty() && self.name.is_some() && has_strays() {
            true => Err(plan_again(&setting.plan.source)),
            false => Ok(()),
        }
    }

    async fn commit(
        &mut self,
        mut landing: Landing<'_>,
        offset: Offset,
        setting: &Setting<'_>,
        control: &Control,
    ) -> Result<()> {
        let (started, rows, rejects) = (
            Instant::now(),
            landing.rows,
            std::mem::take(&mut landing.rejects),
        );
        let rejected = rejects.len() as u64;
        if let Some(mut file) = self.rejects.take_if(|_| rejected > 0) {
            self.rejects = Some(blocking(move || file.add(&rejects).map(|()| file)).await?);
        }
        let source = &setting.plan.source;
        let accepted = setting
            .sinking
            .map_or_else(|| source.clone(), |sinking| sinking.accepted(source));
        let to = Position::new(self.stream.connector(), offset.clone(), &accepted).to_text();
        let advance = self
            .name
            .clone()
            .map(|stream| Advance::new(stream, self.stored.clone(), to));
        if landing.commit(advance.as_ref()).await? {
            (self.stored, self.is_unsaved) = (advance.map(|advance| advance.to), false);
            control.vitals().note_commit(started.elapsed());
            self.stream.committed(&offset, false).await;
        } else {
            self.is_unsaved = self.name.is_some();
        }
        self.at = offset;
        control.update(|progress| {
            progress.rows += rows;
            progress.rejected += rejected;
            progress.epochs += 1;
        });
        Ok(())
    }
}

/// Refuses to set a stream's first `records` aside, if one fault has made `rejects` of them all.
fn check_some_can_pass(rejects: &[Reject], records: u64) -> Result<()> {
    match rejects {
        [first, _, ..]
            if rejects.len() as u64 == records
                && rejects.iter().all(|other| other.reason == first.reason) =>
        {
            Err(Error::invalid(format!(
                "{}: {}. All {records} records so far fail in that way, so none was set aside.",
                first.origin.place,
                first.reason.trim_end_matches('.')
            )))
        }
        _ => Ok(()),
    }
}
