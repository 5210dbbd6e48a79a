//! What a snapshot's metadata tells of all its rows, by which joins are ordered.

use std::sync::Arc;

use futures::TryStreamExt;
use lakehead_connector::{Estimate, Result, Statistics};

use crate::{VersionedSnapshot, all_files};

/// An estimate goes by up to this many files.
const ESTIMATED_FILES: usize = 256;

/// About how many rows a snapshot has, by the first of its files. If those are all, it has the
/// bounds of integers and times too. No data file is opened.
pub async fn estimate(snapshot: &Arc<dyn VersionedSnapshot>) -> Result<Option<Estimate>> {
    let schema = &snapshot.metadata().schema;
    let (mut listed, mut files) = (all_files(snapshot), Vec::new());
    while files.len() < ESTIMATED_FILES
        && let Some(some) = listed.try_next().await?
    {
        files.extend(some);
    }
    let Some(rows) = files
        .iter()
        .map(|file| Some(file.rows? as f64))
        .sum::<Option<f64>>()
    else {
        return Ok(None);
    };
    if files.len() >= ESTIMATED_FILES {
        let scale = snapshot.file_count() as f64 / files.len() as f64;
        return Ok(Some(Estimate::of_rows((rows * scale) as u64)));
    }
    let mut estimate = Estimate::of_rows(rows as u64);
    let measured: Vec<_> = files.iter().map(|file| snapshot.statistics(file)).collect();
    for column in &schema.data_columns() {
        let (name, data_type) = (column.name(), column.data_type());
        if data_type.is_integer() || data_type.is_temporal() {
            let bounds = Statistics::bounds(measured.iter().map(|of| of(name)));
            estimate
                .bounds
                .extend(bounds.map(|bounds| (name.clone(), bounds)));
        }
    }
    Ok(Some(estimate))
}
