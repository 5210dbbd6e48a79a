//! Prints each TPC-H query's template, and its answer at scale 1, as JSON.

use tpchgen::q_and_a::{answers_sf1, queries};

fn main() {
    let texts: Vec<_> = (1..=22)
        .map(|it| (queries::query(it), answers_sf1::answer(it)))
        .collect();
    println!("{}", serde_json::json!(texts));
}
