//! One seed's operations, each by one of three processes, each with its own bad luck.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type};
use fastrand::Rng;
use futures::{FutureExt, TryStreamExt};
use lakehead_connector::{
    Comparison, DataFormat, Predicate, Query, ReadContext, Result, Source, Table, TableDefinition,
};
use lakehead_store::Store;

use super::machine::{Fault, Machine, Plan, Process};
use super::model::{Answer, Model, Operation, Row};
use super::store::BUCKET;
use crate::log::disk::Disk;
use crate::site::Site;
use crate::upkeep::Effort;
use crate::write::{Change, Dropping, Step, Writer};
use crate::{Live, LiveTable, create};

const OPERATIONS: usize = 24;
const PROCESSES: usize = 3;
const PARTITIONS: u8 = 3;

/// The faults of a schedule. Processes are killed in any.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weather {
    Errors,
    PowerCuts,
    Both,
}

pub(super) async fn run(
    seed: u64,
    weather: Weather,
    skipped_sync: Option<&'static str>,
) -> Result<(), String> {
    let mut dice = Dice {
        rng: Rng::with_seed(seed),
        weather,
        last_id: 0,
        sequenced: None,
    };
    let (files, objects) = Default::default();
    let machine = Arc::new(Mutex::new(Machine {
        files,
        objects,
        rng: dice.rng.fork(),
        skipped_sync,
        boot: 0,
    }));
    let actors = Mutex::new((0..PROCESSES).map(|_| Actor::start(&machine)).collect());
    let stage = Arc::new(Stage {
        machine,
        actors,
        model: Mutex::new(Model::new()),
        story: Mutex::default(),
    });

    let creator = Actor::start(&stage.machine);
    creator.process.plan.lock().unwrap().fault = dice.fault();
    let _ = creator.writer().await;
    Actor::start(&stage.machine)
        .writer()
        .await
        .map_err(|it| format!("creation failed: {it}"))?;

    for _ in 0..OPERATIONS {
        let (who, mut operation, mut plan) = (
            dice.rng.usize(..PROCESSES),
            dice.operation(),
            Plan::default(),
        );
        if stage.model.lock().unwrap().open() >= 2 {
            operation = dice.append(1, false);
        } else {
            plan.fault = dice.fault();
            if dice.rng.bool() {
                let inner = if dice.rng.bool() {
                    Operation::Scan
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
    let last = Actor::start(&stage.machine);
    let ending = async {
        let tiered = last
            .scan(definition().with_option("history_only", "true"))
            .await?;
        Ok::<_, lakehead_connector::Error>((
            LiveTable::check(&definition(), &last.cx).await?.log_rows,
            tiered == last.scan(definition()).await?,
        ))
    };
    match ending.await {
        Ok((0, true)) => Ok(()),
        other => Err(format!("history alone is not the table: {other:?}")),
    }
}

/// Segments roll every few appends, and whatever can be removed is removed at once.
fn definition() -> TableDefinition {
    TableDefinition::new(format!("{BUCKET}table/"))
        .with_columns(vec![
            Field::new("id", DataType::Int64, true),
            Field::new("k", DataType::Utf8, true),
        ])
        .with_key("k", None)
        .with_option("log", "/log/")
        .with_option("tier_size", "1KB")
        .with_option("retention", "0")
}

struct Dice {
    rng: Rng,
    weather: Weather,
    last_id: i64,
    /// The last append that had a sequence.
    sequenced: Option<Operation>,
}

impl Dice {
    fn operation(&mut self) -> Operation {
        match self.rng.u8(..20) {
            0..7 => self.append(1, true),
            7..9 => self.append(20, true),
            9 | 10 => self.sequenced.clone().unwrap_or(Operation::Scan),
            11 => Operation::Overwrite(self.rows(1)),
            12 => Operation::Delete(self.rng.u8(..PARTITIONS)),
            13..16 => Operation::Tier,
            16 => Operation::Compact,
            _ => Operation::Scan,
        }
    }

    fn append(&mut self, least: usize, may_be_special: bool) -> Operation {
        let (rows, adds_column) = (self.rows(least), may_be_special && self.rng.u8(..10) == 0);
        let sequence = (may_be_special && self.rng.bool()).then_some(self.last_id as u64);
        let append = Operation::Append {
            rows,
            sequence,
            adds_column,
        };
        self.sequenced = sequence.map(|_| append.clone()).or(self.sequenced.take());
        append
    }

    fn rows(&mut self, least: usize) -> Vec<Row> {
        let first = self.last_id + 1;
        self.last_id += self.rng.usize(least..least + 8) as i64;
        (first..=self.last_id)
            .map(|id| (id, self.rng.u8(..PARTITIONS)))
            .collect()
    }

    fn fault(&mut self) -> Option<(usize, Fault)> {
        let is_error =
            self.weather == Weather::Errors || self.weather == Weather::Both && self.rng.bool();
        let fault = match self.rng.u8(..8) {
            0..3 => return None,
            3 | 4 => Fault::Kill,
            5 if is_error && self.rng.bool() => Fault::Reads,
            _ if is_error => Fault::Errors(self.rng.usize(1..4)),
            _ => Fault::PowerCut,
        };
        Some((self.step(), fault))
    }

    /// A small append takes a few steps, and a bulk load dozens.
    fn step(&mut self) -> usize {
        let most = 8 << self.rng.u8(..3);
        self.rng.usize(..most)
    }
}

struct Stage {
    machine: Arc<Mutex<Machine>>,
    actors: Mutex<Vec<Actor>>,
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
                *actor = Actor::start(&self.machine);
            }
            actor.clone()
        };
        let planned = (plan.fault, plan.interlude.as_ref().map(|it| it.0));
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
        let verdict = match &outcome {
            _ if actor.process.is_dead() => {
                model.doubt(id);
                Ok(())
            }
            Ok(answer) => model.end(id, Some(answer)),
            Err(error) if error.to_string().contains("unknown") => {
                model.doubt(id);
                Ok(())
            }
            Err(_) if plan.has_struck || is_interlude => model.end(id, None),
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
        violation
            .as_ref()
            .map_or(Ok(()), |it| Err(format!("{it}\n{}", events.join("\n"))))
    }
}

#[derive(Clone)]
struct Actor {
    process: Process,
    cx: ReadContext,
    writer: Arc<Mutex<Option<Arc<Writer>>>>,
}

impl Actor {
    fn start(machine: &Arc<Mutex<Machine>>) -> Self {
        let process = Process::start(machine);
        let cx = ReadContext::default()
            .with_resource::<Arc<dyn Disk>>(Arc::new(process.clone()))
            .with_resource::<Arc<dyn Store>>(Arc::new(process.clone()));
        Self {
            process,
            cx,
            writer: Arc::default(),
        }
    }

    async fn writer(&self) -> Result<Arc<Writer>> {
        if let Some(writer) = self.writer.lock().unwrap().clone() {
            return Ok(writer);
        }
        let writer = create::declare(&Site::new(&definition(), &self.cx)?, &definition()).await?;
        Ok(Arc::clone(self.writer.lock().unwrap().insert(writer)))
    }

    async fn perform(&self, operation: &Operation) -> Result<Answer> {
        match self.attempt(operation).await {
            Err(error) if error.to_string().starts_with("this handle appends no more") => {
                *self.writer.lock().unwrap() = None;
                self.attempt(operation).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(&self, operation: &Operation) -> Result<Answer> {
        match operation {
            Operation::Append {
                rows,
                sequence,
                adds_column,
            } => {
                let step = sequence.map(|it| Step::Sequence("stream".to_owned(), it));
                let is_new = self
                    .writer()
                    .await?
                    .append(batch(rows, *adds_column).into(), step)
                    .await?;
                return Ok(if is_new {
                    Answer::Appended
                } else {
                    Answer::Repeat
                });
            }
            Operation::Overwrite(rows) => {
                let writer = self.writer().await?;
                let shape = writer.shape();
                let added = writer
                    .write_files(&shape, &[shape.fit(&batch(rows, false))?])
                    .await?;
                writer
                    .change(Change {
                        shape,
                        added,
                        dropping: Dropping::Written,
                        step: None,
                    })
                    .await?;
            }
            Operation::Delete(partition) => {
                let condition = Predicate::compare("k", Comparison::Eq, partition.to_string());
                Table::new(Live::open(&definition(), &self.cx).await?)
                    .delete(&[condition.into()])
                    .await?;
            }
            Operation::Scan => return self.scan(definition()).await.map(Answer::Rows),
            Operation::Tier => _ = self.writer().await?.upkeep(Effort::Tier).await?,
            Operation::Compact => _ = self.writer().await?.upkeep(Effort::Compact).await?,
        }
        Ok(Answer::Done)
    }

    async fn scan(&self, definition: TableDefinition) -> Result<Vec<Row>> {
        let table = Table::new(Live::open(&definition, &self.cx).await?);
        let (plan, mut rows) = (table.plan(&Query::new(vec![0, 1]), &self.cx)?, Vec::new());
        let mut batches = plan
            .splits
            .map_ok(|it| plan.reader.read(&it, DataFormat::Columnar, &self.cx))
            .try_flatten();
        while let Some(batch) = batches.try_next().await? {
            let partitions = batch
                .column(1)
                .as_string_view()
                .iter()
                .map(|it| it.unwrap().parse::<u8>().unwrap());
            rows.extend(
                batch
                    .column(0)
                    .as_primitive::<Int64Type>()
                    .values()
                    .iter()
                    .copied()
                    .zip(partitions),
            );
        }
        rows.sort_unstable();
        Ok(rows)
    }
}

fn batch(rows: &[Row], adds_column: bool) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|it| it.0)));
    let keys: ArrayRef = Arc::new(StringArray::from_iter_values(
        rows.iter().map(|it| it.1.to_string()),
    ));
    let added = adds_column.then(|| (format!("since_{}", rows[0].0), Arc::clone(&ids)));
    RecordBatch::try_from_iter(
        [("id".to_owned(), ids), ("k".to_owned(), keys)]
            .into_iter()
            .chain(added),
    )
    .unwrap()
}
