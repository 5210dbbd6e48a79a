//! The conformance suite for catalogs.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use futures::{FutureExt, TryStreamExt, future};
use lakehead_connector::{
    Catalog, CatalogEntry, CatalogRole, Comparison, ErrorKind, IcebergCommit, NamedTable,
    Partition, PartitionChange, PartitionFilter, Predicate, ReadContext, TableDefinition,
};
use serde_json::{Value as Json, json};

use crate::Violation;

const SCHEMA: &str = "conformance";
/// Values that a catalog may compare, quote or escape in its own way.
const TEXTS: [Option<&str>; 9] = [
    Some("a"),
    Some("A"),
    Some("it's"),
    Some("\"x\" or 1=1"),
    Some("a/b=%c"),
    Some("10"),
    Some("9"),
    Some("é"),
    None,
];
const NUMBERS: [Option<&str>; 3] = [Some("9"), Some("10"), Some("-1")];

macro_rules! require {
    ($holds:expr, $($promise:tt)+) => {
        if !$holds {
            return Err(Violation(format!($($promise)+)));
        }
    };
}

/// Tries a catalog's schemas and tables, its partitions if it keeps definitions, and its commits if it makes any for
/// Iceberg. It makes and drops the schema `conformance`, at `location` if there is one. It writes no data.
pub async fn check_catalog(
    catalog: Arc<dyn Catalog>,
    location: Option<&str>,
) -> Result<(), Violation> {
    let is_listed = async || {
        Ok::<_, Violation>(
            catalog
                .schemas()
                .await?
                .iter()
                .any(|schema| schema == SCHEMA),
        )
    };
    catalog.connect().await?;
    require!(
        catalog
            .tables(SCHEMA)
            .await
            .is_err_and(|error| *error.kind() == ErrorKind::NotFound),
        "the tables of a missing schema must be NotFound"
    );
    require!(
        catalog.table(&format!("{SCHEMA}.t")).await?.is_none(),
        "a missing schema has a table"
    );
    require!(
        catalog.create_schema(SCHEMA, location).await? && is_listed().await?,
        "a new schema is not listed"
    );
    require!(
        !catalog
            .create_schema(&SCHEMA.to_uppercase(), location)
            .await?,
        "a schema is made twice, in another case"
    );

    let prepare = async |name: &str, table: TableDefinition| {
        catalog
            .prepare_table(&format!("{SCHEMA}.{name}"), table)
            .await
    };
    let (files, iceberg) = (
        prepare("files", declared()).await,
        prepare("iceberg", TableDefinition::default().with_format("iceberg")).await?,
    );
    let mut names = Vec::new();
    match files {
        Ok(table) => names.push(check_definition(&catalog, table).await?),
        Err(error) => require!(
            iceberg.definition.role == CatalogRole::Commits,
            "it keeps neither definitions nor Iceberg tables: {error}"
        ),
    }
    if iceberg.definition.role == CatalogRole::Commits {
        names.push(check_commits(catalog.as_ref(), iceberg).await?);
    }
    let listed = BTreeSet::from_iter(
        catalog
            .tables(&SCHEMA.to_uppercase())
            .await?
            .into_iter()
            .map(|table| table.name),
    );
    require!(
        listed == names.iter().cloned().collect(),
        "it lists {listed:?}, and has {names:?}"
    );
    for name in names {
        require!(
            catalog
                .table(&name.to_uppercase())
                .await?
                .is_some_and(|table| table.name == name),
            "{name} is not found in another case"
        );
        require!(
            catalog.drop_table(&name.to_uppercase()).await?
                && catalog.table(&name).await?.is_none(),
            "{name} is not dropped"
        );
        require!(!catalog.drop_table(&name).await?, "{name} is dropped twice");
    }
    require!(
        catalog.drop_schema(SCHEMA).await? && !is_listed().await?,
        "the schema is not dropped"
    );
    require!(
        !catalog.drop_schema(SCHEMA).await?,
        "the schema is dropped twice"
    );
    Ok(())
}

fn columns() -> Fields {
    [
        ("Id", DataType::Int64),
        ("text", DataType::Utf8View),
        ("number", DataType::Int32),
    ]
    .map(|(name, data_type)| Arc::new(Field::new(name, data_type, true)))
    .into()
}

fn declared() -> TableDefinition {
    let table = TableDefinition::default()
        .with_format("parquet")
        .with_columns(columns());
    table
        .with_key("text", None)
        .with_key("number", None)
        .with_option("partitions", "catalog")
}

async fn check_definition(
    catalog: &Arc<dyn Catalog>,
    NamedTable {
        name, definition, ..
    }: NamedTable,
) -> Result<String, Violation> {
    require!(
        catalog.create_table(&name, &definition, false).await?,
        "a new table's name is taken"
    );
    require!(
        !catalog.create_table(&name, &definition, false).await?,
        "a table is made twice"
    );
    let found = catalog
        .table(&name)
        .await?
        .map(|table| table.definition)
        .unwrap_or_default();
    let essence = |table: &TableDefinition| {
        (
            table.location.clone(),
            table.format.clone(),
            table.columns.clone(),
            table.keys.clone(),
            table.options.clone(),
        )
    };
    require!(
        essence(&found) == essence(&definition),
        "it was given {definition:?}, and has {found:?}"
    );
    check_partitions(
        CatalogEntry::new(Arc::clone(catalog), &name),
        &definition.location,
    )
    .await?;
    Ok(name)
}

async fn check_partitions(entry: CatalogEntry, folder: &str) -> Result<(), Violation> {
    let keys: Fields = columns()[1..].into();
    let values = TEXTS
        .iter()
        .flat_map(|text| NUMBERS.iter().map(move |number| [text, number]))
        .chain([[&TEXTS[0], &None]]);
    let partition = |(values, index): ([&Option<&str>; 2], usize)| {
        Partition::new(values.map(|value| value.map(str::to_owned)).into())
            .with_location(format!("{folder}{index}/"))
    };
    let mut all = Vec::from_iter(values.zip(0..).map(partition));
    let change = async |change: PartitionChange| {
        entry
            .catalog
            .change_partitions(
                &entry.name,
                Arc::new(PartitionFilter::all(&keys)),
                &mut |_| Ok(change.clone()),
            )
            .await
    };
    let check = async |all: &[Partition], predicates: &[Predicate]| {
        let conditions = Vec::from_iter(predicates.iter().cloned().map(Into::into));
        let filter = Arc::new(PartitionFilter::new(
            &keys,
            &conditions,
            None,
            &ReadContext::default(),
        ));
        let [mut listed, mut wanted] = [
            filter.retain(entry.partitions(Arc::clone(&filter)).try_concat().await?)?,
            filter.retain(all.to_vec())?,
        ];
        listed.sort_by(|a, b| a.location.cmp(&b.location));
        wanted.sort_by(|a, b| a.location.cmp(&b.location));
        require!(
            listed == wanted,
            "for {predicates:?} it lists {listed:?}, and has {wanted:?}"
        );
        Ok(())
    };
    for _ in 0..2 {
        change(PartitionChange {
            removed: Vec::new(),
            added: all.clone(),
        })
        .await?;
        check(&all, &[]).await?;
    }
    let null = |column: &str| Predicate::IsNull(column.to_owned());
    let mut predicates = vec![
        null("text"),
        null("number"),
        Predicate::StartsWith("text".to_owned(), "a".to_owned()),
    ];
    for &comparison in Comparison::ALL {
        predicates.extend(
            TEXTS
                .iter()
                .flatten()
                .map(|&text| Predicate::compare("text", comparison, text)),
        );
        predicates
            .extend([-1, 9, 10].map(|number| Predicate::compare("number", comparison, number)));
    }
    let mut random = fastrand::Rng::with_seed(1);
    for predicate in &predicates {
        let other = predicates[random.usize(..predicates.len())].clone();
        let pair = vec![predicate.clone(), other];
        let mixed = [
            Predicate::And(pair.clone()),
            Predicate::Or(pair),
            !predicate.clone(),
        ];
        check(&all, std::slice::from_ref(predicate)).await?;
        check(&all, &[mixed[random.usize(..mixed.len())].clone()]).await?;
    }
    let removed = all.split_off(all.len() - 4);
    let moved = removed[0].clone().with_location(format!("{folder}moved/"));
    all.push(moved.clone());
    change(PartitionChange {
        removed,
        added: vec![moved],
    })
    .await?;
    check(&all, &[]).await
}

async fn check_commits(
    catalog: &dyn Catalog,
    NamedTable {
        name, definition, ..
    }: NamedTable,
) -> Result<String, Violation> {
    let (folder, columns) = (
        definition.location.trim_end_matches('/'),
        Fields::from(&columns()[..1]),
    );
    // Each commit adds the snapshot with its number, and a rival's has another mark.
    let commit = async |base: Option<&(String, Json)>, number: u64, mark: &str| {
        let next = base.map_or_else(|| empty_metadata(folder), |(_, json)| json.clone());
        let (next, path) = (
            with_snapshot(next, number, mark),
            format!("{folder}/metadata/{number:05}-{mark}.metadata.json"),
        );
        let (bytes, earlier, write) = (
            next.to_string(),
            base.map(|(_, json)| json.to_string()).unwrap_or_default(),
            || future::ok(path.clone()).boxed(),
        );
        let base = base.map(|(location, _)| (location.as_str(), earlier.as_bytes()));
        let is_made = catalog
            .commit_iceberg(
                &name,
                &IcebergCommit::new(
                    base,
                    bytes.as_bytes(),
                    &definition.location,
                    &columns,
                    &write,
                ),
            )
            .await?;
        let Some(current) = catalog.iceberg_metadata(&name).await? else {
            return Err(Violation(
                "a table that has had a commit has no metadata".to_owned(),
            ));
        };
        let own = current
            .json
            .and_then(|json| serde_json::from_slice::<Json>(&json).ok());
        let is_current = own.as_ref().map_or(current.location == path, |own| {
            own["properties"]["mark"] == mark
        });
        require!(
            is_made == is_current,
            "a commit has given {is_made}, and the metadata is at {}",
            current.location
        );
        Ok(is_made.then(|| (current.location, own.unwrap_or(next))))
    };
    require!(
        catalog.iceberg_metadata(&name).await?.is_none(),
        "a table has metadata before its first commit"
    );
    let mut base = None;
    for number in 1..=3 {
        let next = commit(base.as_ref(), number, &format!("first{number}")).await?;
        require!(
            next.is_some(),
            "commit {number} is refused, and has no rival"
        );
        require!(
            commit(base.as_ref(), number, "rival").await?.is_none(),
            "commit {number} is made twice"
        );
        base = next;
    }
    require!(
        catalog.table(&name).await?.is_some_and(|table| (
            table.definition.role,
            table.definition.location
        ) == (
            CatalogRole::Commits,
            definition.location.clone()
        )),
        "its Iceberg table has another role or location than it was prepared with"
    );
    Ok(name)
}

fn empty_metadata(folder: &str) -> Json {
    json!({
        "format-version": 2,
        "table-uuid": lakehead_store::unique_id(),
        "location": folder,
        "last-column-id": 1,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "Id", "required": false, "type": "long"}]}],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "last-partition-id": 999,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
    })
}

fn with_snapshot(mut file: Json, number: u64, mark: &str) -> Json {
    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as u64;
    let list = format!(
        "{}/metadata/snap-{mark}.avro",
        file["location"].as_str().unwrap_or_default()
    );
    let mut snapshot = json!({"snapshot-id": number, "sequence-number": number, "timestamp-ms": now, "manifest-list": list, "schema-id": 0, "summary": {"operation": "append"}});
    if number > 1 {
        snapshot["parent-snapshot-id"] = (number - 1).into();
    }
    file["snapshots"] = file["snapshots"]
        .as_array()
        .into_iter()
        .flatten()
        .cloned()
        .chain([snapshot])
        .collect();
    (
        file["current-snapshot-id"],
        file["last-sequence-number"],
        file["last-updated-ms"],
    ) = (number.into(), number.into(), now.into());
    (file["refs"], file["properties"]["mark"]) = (
        json!({"main": {"snapshot-id": number, "type": "branch"}}),
        mark.into(),
    );
    file
}
