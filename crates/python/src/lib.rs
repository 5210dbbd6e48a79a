//! The native half of the `lakehead` Python package, as a function of the connectors that it offers.
//!
//! A wheel with connectors of its own is a module called `lakehead_engine`. Where one is installed,
//! the package uses it in place of its own.
//!
//! ```ignore
//! #[pyo3::pymodule]
//! fn lakehead_engine(module: &Bound<'_, PyModule>) -> PyResult<()> {
//!     lakehead_python::install(module, lakehead::connectors().with::<Mine>())
//! }
//! ```
//!
//! The classes here serve the package alone, and `python/lakehead/_engine.pyi` lists them.

mod capsule;
mod cluster;
mod failure;
mod filter;
mod from_python;
mod handle;
mod live;
mod memory;
mod rows;
mod runtime;
mod schema;
mod session;
mod table;
mod to_python;

use std::ffi::OsString;

use lakehead::Connectors;
pub use pyo3;
use pyo3::prelude::*;

use self::failure::Outcome;
use self::runtime::guard;

/// Makes `module` the engine of the `lakehead` package.
pub fn install(module: &Bound<'_, PyModule>, connectors: Connectors) -> PyResult<()> {
    // A panic becomes an exception. The hook is this library's own, and no other module's.
    std::panic::set_hook(Box::new(|_| {}));
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("ENGINE", Engine(connectors))?;
    module.add_class::<memory::Attachment>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<schema::Schema>()
}

#[pyclass(frozen, module = "lakehead._engine")]
struct Engine(Connectors);

#[pymethods]
impl Engine {
    fn main(&self, py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| lakehead::cli::run_with(self.0.clone(), arguments))
    }

    fn session(
        &self,
        catalog: OsString,
        options: Vec<(String, String)>,
    ) -> Outcome<session::Session> {
        guard(|| session::Session::new(&self.0, catalog.into(), options.into_iter().collect()))
    }
}
