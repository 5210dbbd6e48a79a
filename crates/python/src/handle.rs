//! What the classes hold of a session, and of a table in it.

use std::sync::Arc;

use lakehead::connector::{Inference, Table, TableDefinition, TableSchema};
use lakehead::{Result, Session};
use pyo3::prelude::*;

use crate::failure::Outcome;
use crate::runtime::{Local, wait};

#[derive(Clone)]
pub(crate) struct Handle(Arc<Local<Session>>);

impl Handle {
    pub(crate) fn new(session: Session) -> Self {
        Self(Arc::new(Local::new(session)))
    }

    pub(crate) fn get(&self) -> Result<&Session> {
        self.0.get()
    }

    /// See [`wait`].
    pub(crate) fn wait<T: Send>(
        &self,
        py: Python<'_>,
        work: impl AsyncFnOnce(&Session) -> Result<T> + Send,
    ) -> Outcome<T> {
        let session = self.get()?;
        wait(py, session.context(), async || work(session).await)
    }
}

/// The format of a live table.
pub(crate) const LIVE: &str = "live";

/// A table as it was named.
pub(crate) struct Named {
    pub(crate) session: Handle,
    pub(crate) name: String,
    pub(crate) definition: TableDefinition,
}

impl Named {
    pub(crate) async fn open(&self, inference: Inference) -> Result<Table> {
        let mut definition = self.definition.clone();
        definition.inference = inference;
        self.session.get()?.table_as(&self.name, definition).await
    }

    /// Opens it for an engine that has `fixed` its schema already.
    pub(crate) async fn open_as(&self, fixed: &TableSchema) -> Result<Table> {
        self.open(Inference::Known(Arc::new(fixed.clone()))).await
    }
}
