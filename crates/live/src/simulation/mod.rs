//! A seeded simulation. Processes append, upsert, load, overwrite, merge, delete, change columns, tier, compact,
//! vacuum and scan, on a disk and a store that fail, and a plain model says which answers are possible. The
//! table is a live one with or without a primary key, a table with no log, or a folder. All but the last are tried in Delta and in Iceberg.
//!
//! A seed fixes the operations and the faults. `LAKEHEAD_SCHEDULES=10000` runs that many seeds, and
//! `LAKEHEAD_FIRST_SEED` says where to start.

mod actor;
mod dice;
mod disk;
mod machine;
mod model;
mod schedule;
mod store;

use std::ops::Range;
use std::panic;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use self::actor::{Kind, Shape};
use self::dice::Weather;
use self::schedule::run;

/// The first violation among the schedules with these seeds.
fn search(
    kind: Kind,
    seeds: Range<u64>,
    weather: fn(u64) -> Weather,
    skipped_sync: Option<&'static str>,
) -> Option<String> {
    let (next, found) = (AtomicU64::new(seeds.start), Mutex::new(None));
    let work = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
            && found.lock().unwrap().is_none()
        {
            if let Err(violation) = runtime.block_on(run(seed, kind, weather(seed), skipped_sync)) {
                found
                    .lock()
                    .unwrap()
                    .get_or_insert(format!("seed {seed}: {violation}"));
            }
        }
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    found.into_inner().unwrap()
}

fn assert_sound(kind: Kind, weather: fn(u64) -> Weather) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("LAKEHEAD_FIRST_SEED", 0);
    if let Some(violation) = search(
        kind,
        first..first + setting("LAKEHEAD_SCHEDULES", 30),
        weather,
        None,
    ) {
        panic!("{violation}");
    }
}

fn any_weather(seed: u64) -> Weather {
    [Weather::Errors, Weather::PowerCuts, Weather::Both][seed as usize % 3]
}

#[test]
fn live_table_loses_repeats_and_takes_back_no_row() {
    assert_sound(Kind(Shape::Live, "delta"), any_weather);
}

#[test]
fn live_table_on_iceberg_loses_repeats_and_takes_back_no_row() {
    assert_sound(Kind(Shape::Live, "iceberg"), any_weather);
}

#[test]
fn primary_key_always_has_the_row_of_its_last_write() {
    assert_sound(Kind(Shape::Keyed, "delta"), any_weather);
}

#[test]
fn primary_key_on_iceberg_always_has_the_row_of_its_last_write() {
    assert_sound(Kind(Shape::Keyed, "iceberg"), any_weather);
}

/// Only a live table promises that no reader sees what a power cut can take back, so there are none
/// here. Processes are still killed.
#[test]
fn delta_table_loses_and_repeats_no_row() {
    assert_sound(Kind(Shape::Plain, "delta"), |_| Weather::Errors);
}

#[test]
fn iceberg_table_loses_and_repeats_no_row() {
    assert_sound(Kind(Shape::Plain, "iceberg"), |_| Weather::Errors);
}

#[test]
fn folder_loses_and_repeats_no_row() {
    assert_sound(Kind(Shape::Folder, "parquet"), |_| Weather::Errors);
}

#[test]
fn a_sync_that_is_left_out_is_found() {
    for (format, skipped) in [
        ("delta", ".seg"),
        ("delta", "/log/"),
        ("delta", "_delta_log/"),
        ("iceberg", "metadata/"),
    ] {
        assert!(
            search(
                Kind(Shape::Live, format),
                0..100,
                |_| Weather::PowerCuts,
                Some(skipped)
            )
            .is_some(),
            "{skipped}"
        );
    }
}
