//! `append FOLDER COUNT`: makes a live table, appends ten rows at a time, and prints how many
//! microseconds each append took.

use std::time::Instant;

use lakehead::LiveTable;
use lakehead::arrow::datatypes::{DataType, Field};
use lakehead::connector::{ReadContext, Row, TableDefinition};

const REGIONS: [&str; 4] = ["africa", "america", "asia", "europe"];

fn event(id: i64) -> Row {
    Row(vec![
        id.into(),
        "2024-01-01T00:00:00.000Z".into(),
        "2024-01-01".into(),
        REGIONS[id as usize / 10 % REGIONS.len()].into(),
        (id * 7919 % 100_000).into(),
        "view".into(),
        (id as f64 / 100.0).into(),
        format!("https://shop.example.com/p/{id:013}").into(),
    ])
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    use DataType::{Float64, Int64, Utf8};
    let [_, folder, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: append FOLDER COUNT".into());
    };
    let columns = [
        ("id", Int64),
        ("ts", Utf8),
        ("day", Utf8),
        ("region", Utf8),
        ("user_id", Int64),
        ("kind", Utf8),
        ("amount", Float64),
        ("url", Utf8),
    ];
    let definition = TableDefinition::new(folder)
        .with_columns(
            columns
                .map(|(name, it)| Field::new(name, it, true))
                .to_vec(),
        )
        .with_key("day", None)
        .with_key("region", None);
    let table = LiveTable::create(&definition, &ReadContext::default()).await?;

    let mut times = Vec::new();
    for append in 0..count.parse::<i64>()? {
        let rows: Vec<_> = (append * 10..append * 10 + 10).map(event).collect();
        let started = Instant::now();
        table.append(rows).await?;
        times.push(started.elapsed().as_micros());
    }
    println!("{times:?}");
    Ok(())
}
