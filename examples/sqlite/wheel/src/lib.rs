//! An engine for the `lakehead` Python package, with one more connector.

use pyo3::prelude::*;

#[pymodule]
fn lakehead_engine(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let connectors = lakehead::connectors().with::<lakehead_sqlite::Shards>();
    lakehead_python::install(module, connectors)
}
