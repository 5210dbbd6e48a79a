//! A seeded simulation. Processes append, load, delete, tier, compact, remove and scan, on a disk
//! and a store that fail, and a plain model says which scans are possible.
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
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use self::dice::Weather;
use self::schedule::run;

/// The first violation among the schedules with these seeds.
fn search(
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
            if let Err(violation) = runtime.block_on(run(seed, weather(seed), skipped_sync)) {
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

#[test]
fn no_row_is_lost_repeated_or_taken_back() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = setting("LAKEHEAD_FIRST_SEED", 0);
    let weather = |seed| [Weather::Errors, Weather::PowerCuts, Weather::Both][seed as usize % 3];
    if let Some(violation) = search(
        first..first + setting("LAKEHEAD_SCHEDULES", 30),
        weather,
        None,
    ) {
        panic!("{violation}");
    }
}

/// In this schedule an append dies making a segment, a sweep dies removing the one before it, and
/// the power is cut.
#[test]
fn the_last_segment_outlives_a_sweep() {
    assert_eq!(search(5993..5994, |_| Weather::Both, None), None);
}

#[test]
fn a_sync_that_is_left_out_is_found() {
    for skipped in [".seg", "/log/", "_delta_log/"] {
        assert!(
            search(0..100, |_| Weather::PowerCuts, Some(skipped)).is_some(),
            "{skipped}"
        );
    }
}
