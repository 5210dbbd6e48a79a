//! The engine of the `lakehead` wheel, with the built-in connectors.

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _engine(module: &Bound<'_, PyModule>) -> PyResult<()> {
    lakehead_python::install(module, lakehead::connectors())
}
