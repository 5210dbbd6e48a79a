//! The SQL that DuckDB's users type. The differential tester has the answers of its functions on random values.

mod files;
mod functions;
mod reshaping;
mod views;

use crate::lake::Lake;

/// The table `'@t'`, of which each month has one row.
fn months() -> Lake {
    let lake = Lake::new();
    (1..=4).for_each(|m| lake.write(&format!("t/m={m}/f.csv"), format!("Id,name\n{m},n{m}\n")));
    lake
}
