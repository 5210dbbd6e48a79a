//! One seed's operations, each by one of three processes, each with its own bad luck.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use lakehead_connector::{Error, ErrorKind, Result};

use super::actor::{Actor, Formats, Kind, Shape, scan};
use super::dice::{Dice, Weather};
use super::machine::{Machine, Plan};
use super::model::{Answer, Model, Operation, Row};
use crate::LiveTable;

const OPERATIONS: usize = 24;
const PROCESSES: usize = 3;
/// Once the model allows more states than this, a scan says which is true.
const MAX_WORLDS: usize = 16;

pub(super) async fn run(
    seed: u64,
    kind: Kind,
    weather: Weather,
    skipped_sync: Option<&'static str>,
) -> Result<(), String> {
    let mut dice = Dice::new(seed, weather);
    let (files, objects) = Default::default();
    let machine = Arc::new(Mutex::new(Machine {
        files,
        objects,
        rng: dice.rng.fork(),
        skipped_sync,
        boot: 0,
    }));
    let actors = Mutex::new(
        (0..PROCESSES)
            .map(|_| Actor::start(&machine, kind))
            .collect(),
    );
    let stage = Arc::new(Stage {
        machine,
        kind,
        actors,
        reads: Mutex::default(),
        model: Mutex::new(Model::new(kind.0 == Shape::Keyed)),
        story: Mutex::default(),
    });

    let creator = Actor::start(&stage.machine, kind);
    creator.process.plan.lock().unwrap().fault = dice.fault();
    let _ = creator.create().await;
    Actor::start(&stage.machine, kind)
        .create()
        .await
        .map_err(|error| format!("creation failed: {error}"))?;

    for _ in 0..OPERATIONS {
        let (who, mut operation, mut plan) = (
            dice.rng.usize(..PROCESSES),
            dice.operation(),
            Plan::default(),
        );
        if stage.model.lock().unwrap().open() >= 2 {
            operation = dice.append(1, false);
        } else if stage.model.lock().unwrap().worlds() > MAX_WORLDS {
            operation = Operation::Scan;
        } else {
            plan.fault = dice.fault();
            if dice.rng.bool() {
                let inner = if dice.rng.bool() {
                    dice.scan()
                } else {
                    dice.operation()
                };
                let inner_plan = Plan {
                    fault: dice.fault(),
                    ..Plan::default()
                };
                let interlude =
                    Arc::clone(&stage).perform((who + 1) % PROCESSES, inner, inner_plan, true);
                plan.interlude = Some((dice.step(), interlude.boxed()));
            }
        }
        Arc::clone(&stage)
            .perform(who, operation, plan, false)
            .await;
        if weather != Weather::Errors && dice.rng.u8(..6) == 0 {
            stage.cut_power();
        }
        if dice.rng.u8(..3) == 0 {
            stage.machine.lock().unwrap().objects.land_delayed();
        }
        stage.verdict()?;
    }

    Arc::clone(&stage)
        .perform(0, Operation::Scan, Plan::default(), false)
        .await;
    if weather != Weather::Errors {
        stage.cut_power();
    }
    for operation in [
        Operation::Scan,
        dice.append(1, false),
        Operation::Tier,
        Operation::Compact,
        Operation::Scan,
    ] {
        Arc::clone(&stage)
            .perform(1, operation, Plan::default(), false)
            .await;
    }
    stage.verdict()?;
    if !kind.has_log() {
        return Ok(());
    }
    let last = Actor::start(&stage.machine, kind);
    let ending = async {
        let tiered = scan(
            &kind.definition().with_option("history_only", "true"),
            None,
            &last.cx,
        )
        .await?;
        Ok::<_, lakehead_connector::Error>((
            LiveTable::<Formats>::check(&kind.definition(), &last.cx)
                .await?
                .log_rows,
            tiered == scan(&kind.definition(), None, &last.cx).await?,
        ))
    };
    match ending.await {
        Ok((0, true)) => Ok(()),
        other => Err(format!("history alone is not the table: {other:?}")),
    }
}

struct Stage {
    machine: Arc<Mutex<Machine>>,
    actors: Mutex<Vec<Actor>>,
    kind: Kind,
    /// For each actor whose statement has yet to end, the operation that read and its rows.
    reads: Mutex<BTreeMap<usize, (usize, Vec<Row>)>>,
    model: Mutex<Model>,
    /// What has happened, and the first violation.
    story: Mutex<(Vec<String>, Option<String>)>,
}

impl Stage {
    async fn perform(
        self: Arc<Self>,
        who: usize,
        operation: Operation,
        plan: Plan,
        is_interlude: bool,
    ) {
        let actor = {
            let actor = &mut self.actors.lock().unwrap()[who];
            if actor.process.is_dead() {
                *actor = Actor::start(&self.machine, self.kind);
                if let Some((read, _)) = self.reads.lock().unwrap().remove(&who) {
                    self.model.lock().unwrap().abandon(read);
                }
            }
            actor.clone()
        };
        let mut read = None;
        let operation = match operation {
            Operation::Change { how, rows, .. } => match self.reads.lock().unwrap().remove(&who) {
                Some((id, seen)) => {
                    read = Some(id);
                    Operation::Change {
                        how,
                        rows,
                        read: id,
                        seen,
                    }
                }
                None => Operation::Read,
            },
            Operation::Delete(_) | Operation::Alter(_) if self.kind.0 == Shape::Folder => {
                Operation::Scan
            }
            Operation::DeleteKeys(_) if self.kind.0 != Shape::Keyed => Operation::Scan,
            other => other,
        };
        let planned = (
            plan.fault,
            plan.interlude.as_ref().map(|interlude| interlude.0),
        );
        self.tell(format!("{who} starts {operation:?} with {planned:?}"));
        *actor.process.plan.lock().unwrap() = plan;
        let id = self.model.lock().unwrap().start(&operation);
        let outcome = actor.perform(&operation).await;
        let plan = std::mem::take(&mut *actor.process.plan.lock().unwrap());
        self.tell(format!(
            "{who} ends after {} steps: {outcome:?}",
            plan.steps
        ));

        let mut model = self.model.lock().unwrap();
        match (&operation, &outcome) {
            (Operation::Read, Ok(Answer::Rows(seen))) => {
                _ = self.reads.lock().unwrap().insert(who, (id, seen.clone()))
            }
            (Operation::Read, _) => model.abandon(id),
            _ => {}
        }
        // Only a rival makes a statement fail, or a vacuum that keeps none of the files which it read. With a
        // primary key, so does tiering, since the statement has let go of its pause.
        let has_cause = |error: &Error| {
            *error.kind() == ErrorKind::Conflict
                && read.is_some_and(|read| {
                    model.has_rival(read, id)
                        || error.path().is_some()
                        || self.kind.0 == Shape::Keyed
                })
        };
        let verdict = match &outcome {
            _ if actor.process.is_dead() => {
                model.doubt(id);
                Ok(())
            }
            Ok(answer) => model.end(id, Some(answer)),
            Err(error) if error.is_outcome_unknown() => {
                model.doubt(id);
                Ok(())
            }
            Err(error) if plan.has_struck || is_interlude || has_cause(error) => {
                model.end(id, None)
            }
            Err(error) => Err(format!("it failed for no reason: {error}")),
        };
        if let Err(violation) = verdict {
            self.story.lock().unwrap().1.get_or_insert(violation);
        }
    }

    fn cut_power(&self) {
        self.tell("the power is cut".to_owned());
        self.machine.lock().unwrap().cut_power();
    }

    fn tell(&self, event: String) {
        self.story.lock().unwrap().0.push(event);
    }

    fn verdict(&self) -> Result<(), String> {
        let (events, violation) = &*self.story.lock().unwrap();
        violation.as_ref().map_or(Ok(()), |violation| {
            Err(format!("{violation}\n{}", events.join("\n")))
        })
    }
}
