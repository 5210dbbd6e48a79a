use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int32Type};
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Comparison::*, *};
use lakehead_planner::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq)]
enum Ability {
    None,
    Applies,
    ListsAndApplies,
}

/// Columns `id` and `k`, with two rows for each `k` of 0, 1, 2 and null.
#[derive(Clone)]
struct Probe {
    schema: TableSchema,
    ability: Ability,
    log: Arc<Mutex<Vec<String>>>,
}

#[derive(Serialize, Deserialize)]
struct Pair(Option<i32>);

impl ReaderFactory for Pair {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        let k = self.0;
        Reader::from_rows(
            (0..2).map(move |index| Row(vec![(k.unwrap_or(9) * 10 + index).into(), k.into()])),
            cx,
        )
    }
}

fn partitions(values: &[Option<&str>]) -> Vec<Partition> {
    values
        .iter()
        .map(|value| Partition::new(vec![value.map(str::to_owned)]))
        .collect()
}

impl Source for Probe {
    const NAME: &str = "probe";
    type Split = Pair;

    async fn open(_: &TableDefinition, _: &ReadContext) -> Result<Self> {
        Ok(probe(Ability::None))
    }

    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn scan(&self, request: ScanRequest) -> Scan<Pair> {
        self.log
            .lock()
            .unwrap()
            .push(format!("limit {:?}", request.limit));
        match self.ability {
            Ability::None => Scan::of([Some(0), Some(1), Some(2), None].map(Pair)),
            _ => Scan::Partitioned(Box::new(self.clone())),
        }
    }
}

impl PartitionPushDown<Pair> for Probe {
    fn list_partitions(&self, _: Arc<PartitionFilter>) -> Option<Partitions> {
        let log = self.log.clone();
        let chunks = stream::iter([
            partitions(&[Some("0"), Some("01")]),
            partitions(&[Some("2"), None]),
        ]);
        let listed = chunks
            .inspect(move |_| log.lock().unwrap().push("listed".into()))
            .map(Ok);
        (self.ability == Ability::ListsAndApplies).then(|| listed.boxed())
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<Pair> {
        self.log.lock().unwrap().push("applied".into());
        let pair = |partition: Partition| {
            Ok(Pair(
                partition.values[0]
                    .as_ref()
                    .map(|text| text.parse().unwrap()),
            ))
        };
        remaining
            .map_ok(move |chosen| stream::iter(chosen).map(pair))
            .try_flatten()
            .boxed()
    }
}

/// It has only partitions, which are all that the planner asks for.
struct Listed(Vec<Partition>);

#[async_trait]
impl Catalog for Listed {
    fn list_partitions(self: Arc<Self>, _: String, _: Arc<PartitionFilter>) -> Partitions {
        stream::iter([Ok(self.0.clone())]).boxed()
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        unreachable!()
    }

    async fn tables(&self, _: &str) -> Result<Vec<NamedTable>> {
        unreachable!()
    }

    async fn table(&self, _: &str) -> Result<Option<NamedTable>> {
        unreachable!()
    }
}

fn listed(partitions: Vec<Partition>) -> Option<CatalogEntry> {
    Some(CatalogEntry::new(Arc::new(Listed(partitions)), "t"))
}

fn probe(ability: Ability) -> Probe {
    let columns = ["id", "k"]
        .map(|name| Field::new(name, DataType::Int32, true))
        .to_vec();
    Probe {
        schema: TableSchema::new(columns).partitioned_by(["k"]).unwrap(),
        ability,
        log: Arc::default(),
    }
}

fn query(condition: impl Into<Condition>) -> Query {
    let mut query = Query::new(vec![0]);
    query.conditions.push(condition.into());
    query
}

async fn ids(table: &Table, query: &Query) -> Result<Vec<i32>> {
    let cx = ReadContext::default();
    let Plan { splits, reader, .. } = table.plan(query, &cx)?;
    let batches = splits
        .map_ok(|split| reader.read(&split, DataFormat::Columnar, &cx))
        .try_flatten();
    batches
        .map_ok(|batch| {
            batch
                .column(0)
                .as_primitive::<Int32Type>()
                .values()
                .to_vec()
        })
        .try_concat()
        .await
}

#[tokio::test]
async fn values_are_compared_in_the_type_of_their_key() {
    let table = Table::new(probe(Ability::ListsAndApplies));
    assert_eq!(
        ids(&table, &query(Predicate::compare("k", Eq, 1)))
            .await
            .unwrap(),
        [10, 11]
    );
}

#[tokio::test]
async fn null_partition_is_neither_equal_nor_unequal() {
    let table = Table::new(probe(Ability::ListsAndApplies));
    assert_eq!(
        ids(&table, &query(!Predicate::compare("k", Lt, 2)))
            .await
            .unwrap(),
        [20, 21]
    );
    assert_eq!(
        ids(&table, &query(Predicate::IsNull("k".into())))
            .await
            .unwrap(),
        [90, 91]
    );
}

#[tokio::test]
async fn list_comes_from_the_source_else_the_catalog_else_is_an_error() {
    let catalog = listed(partitions(&[Some("2")]));
    let all = Query::new(vec![0]);
    let listing = Table::new(probe(Ability::ListsAndApplies)).with_entry(catalog.clone());
    assert_eq!(ids(&listing, &all).await.unwrap().len(), 8);
    let silent = Table::new(probe(Ability::Applies));
    assert!(
        ids(&silent, &all)
            .await
            .unwrap_err()
            .to_string()
            .contains("no catalog")
    );
    assert_eq!(
        ids(&silent.with_entry(catalog), &all).await.unwrap(),
        [20, 21]
    );
}

#[tokio::test]
async fn source_without_the_ability_is_read_whole_and_filtered() {
    let source = probe(Ability::None);
    let mut query = query(Predicate::compare("k", Eq, 2));
    query.limit = Some(1);
    assert_eq!(
        ids(&Table::new(source.clone()), &query).await.unwrap(),
        [20, 21]
    );
    assert_eq!(source.log.lock().unwrap().last().unwrap(), "limit None");
}

#[tokio::test]
async fn partitions_are_applied_even_if_none_remain() {
    let source = probe(Ability::ListsAndApplies);
    assert!(
        ids(
            &Table::new(source.clone()),
            &query(Predicate::compare("k", Eq, 7))
        )
        .await
        .unwrap()
        .is_empty()
    );
    assert!(source.log.lock().unwrap().contains(&"applied".to_owned()));
}

#[tokio::test]
async fn partitions_are_listed_only_as_splits_are_asked_for() {
    let source = probe(Ability::ListsAndApplies);
    let listings = || {
        source
            .log
            .lock()
            .unwrap()
            .iter()
            .filter(|event| *event == "listed")
            .count()
    };
    let mut plan = Table::new(source.clone())
        .plan(&Query::new(vec![0]), &ReadContext::default())
        .unwrap();
    assert_eq!(listings(), 0);
    plan.splits.next().await.unwrap().unwrap();
    assert_eq!(listings(), 1);
}

#[tokio::test]
async fn leaf_on_a_data_column_keeps_the_partition() {
    let table = Table::new(probe(Ability::ListsAndApplies));
    let (on_key, on_data) = (
        Predicate::compare("k", Eq, 0),
        Predicate::IsNull("id".into()),
    );
    let either = Predicate::Or(vec![on_key.clone(), !on_data.clone()]);
    assert_eq!(ids(&table, &query(either)).await.unwrap().len(), 8);
    assert_eq!(
        ids(&table, &query(Predicate::And(vec![on_key, on_data])))
            .await
            .unwrap(),
        [0, 1]
    );
}

#[test]
fn only_a_condition_on_keys_alone_is_exact() {
    let table = Table::new(probe(Ability::None));
    let (on_key, on_data) = (
        Predicate::compare("k", Eq, 0),
        Predicate::compare("id", Eq, 0),
    );
    assert_eq!(table.support(&on_key.clone().into()), Support::Exact);
    assert_eq!(table.support(&on_data.clone().into()), Support::Unsupported);
    assert_eq!(
        table.support(&Predicate::Or(vec![on_key, on_data]).into()),
        Support::Inexact
    );
}

#[tokio::test]
async fn later_leaf_never_sees_what_an_earlier_one_ruled_out() {
    struct Divides;
    impl Leaf for Divides {
        fn columns(&self) -> Vec<&str> {
            vec!["k"]
        }
        fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
            let keys = batch["k"].as_primitive::<Int32Type>().iter().flatten();
            keys.map(|k| {
                Ok(Some(
                    10_i32.checked_div(k).ok_or(Error::invalid("by zero"))? == 5,
                ))
            })
            .collect()
        }
        fn predicate(&self) -> Option<Predicate> {
            None
        }
    }
    let (table, divides) = (
        Table::new(probe(Ability::ListsAndApplies)),
        Condition::Leaf(Arc::new(Divides)),
    );
    let guarded = Condition::And(vec![
        Predicate::compare("k", NotEq, 0).into(),
        divides.clone(),
    ]);
    assert_eq!(ids(&table, &query(guarded)).await.unwrap(), [20, 21]);
    assert_eq!(
        ids(&table, &query(divides)).await.unwrap_err().to_string(),
        "by zero"
    );
}

#[tokio::test]
async fn value_that_is_not_of_the_keys_type_is_named() {
    let table = Table::new(probe(Ability::Applies)).with_entry(listed(partitions(&[Some("x")])));
    let error = ids(&table, &Query::new(vec![0])).await.unwrap_err();
    assert!(
        error
            .to_string()
            .contains("k=x does not fit the column's type, INT"),
        "{error}"
    );
}
