//! What statements share: connectors, the catalog, attached tables and settings.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::execution::SessionState;
use lakehead_catalog::{Attachment, SqliteCatalog, View};
use lakehead_connector::{Catalog, ReadContext, Result};
use lakehead_planner::{Connectors, Table};

use crate::constraints::with_expressions;
use crate::engine::engine;
use crate::settings::Settings;
use crate::temporary_table::TemporaryTable;

/// A place to run SQL. It holds the tables that were named, and the settings. It needs a Tokio
/// runtime, and uses as many cores as the machine has. Any number of tasks may share it.
pub struct Session {
    pub(crate) connectors: Connectors,
    pub(crate) local: Arc<SqliteCatalog>,
    pub(crate) cx: ReadContext,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) catalogs: Catalogs,
    /// Made when it is first needed after a setting has changed.
    engine: Option<Arc<SessionState>>,
    /// Each by its name in lower case, with that name as it was given.
    pub(crate) own: BTreeMap<String, (String, Own)>,
}

/// What has a name in one session alone. It hides what a catalog has under that name.
#[derive(Clone)]
pub(crate) enum Own {
    Attached(Table),
    Temporary(TemporaryTable),
    View(View),
}

/// The name of the local catalog.
pub(crate) const LOCAL: &str = "local";
/// The name of a catalog that a session was given in place of a file.
pub(crate) const MAIN: &str = "main";

/// What a session knows of the catalogs besides its local one.
#[derive(Default)]
pub(crate) struct Catalogs {
    pub(crate) main: Option<Main>,
    /// What `USE` has chosen. With no catalog, it is the local one.
    pub(crate) current: Option<String>,
    pub(crate) schema: Option<String>,
    /// By their names in lower case. Secrets that `ATTACH` has given live only here.
    pub(crate) opened: HashMap<String, (Attachment, Arc<dyn Catalog>)>,
}

#[derive(Clone)]
pub(crate) enum Main {
    Unopened(String),
    Open(Arc<dyn Catalog>),
}

impl Session {
    /// A session that reads and writes tables with `connectors`. Its catalog ends with it.
    pub fn new(connectors: Connectors) -> Self {
        Self {
            connectors,
            local: Arc::new(SqliteCatalog::in_memory()),
            state: Mutex::default(),
            cx: with_expressions(ReadContext::default()),
        }
    }

    /// Keeps tables in the catalog at `path`, which the first statement that stores one creates. It may also
    /// be a URL that `ATTACH` would take, whose options are the defaults that start with `catalog.`.
    #[must_use]
    pub fn with_catalog(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        match path.to_str().filter(|path| lakehead_store::is_url(path)) {
            Some(url) => self.with_main(Main::Unopened(url.to_owned())),
            None => {
                self.local = Arc::new(SqliteCatalog::at(path));
                self
            }
        }
    }

    /// Keeps tables in any catalog.
    #[must_use]
    pub fn with_own_catalog(self, catalog: impl Catalog) -> Self {
        self.with_main(Main::Open(Arc::new(catalog)))
    }

    fn with_main(self, main: Main) -> Self {
        self.state().catalogs = Catalogs {
            main: Some(main),
            current: Some(MAIN.to_owned()),
            ..Catalogs::default()
        };
        self
    }

    /// Reads with this context from now on.
    #[must_use]
    pub fn with_context(mut self, cx: ReadContext) -> Self {
        self.cx = with_expressions(cx);
        self
    }

    /// The context, which gathers the warnings and the counts of every statement.
    pub fn context(&self) -> &ReadContext {
        &self.cx
    }

    /// Its connectors.
    pub fn connectors(&self) -> &Connectors {
        &self.connectors
    }

    /// Lets queries read an open table as `name`. It hides any such table in the catalog, and replaces a temporary one.
    pub fn attach(&self, name: &str, table: Table) {
        self.state()
            .own
            .insert(name.to_lowercase(), (name.to_owned(), Own::Attached(table)));
    }

    /// Forgets an attached table, and returns whether there was one.
    pub fn detach(&self, name: &str) -> bool {
        matches!(self.own(name), Some((_, Own::Attached(_)))) && self.forget(name)
    }

    /// The same for anything of the session's own.
    pub(crate) fn forget(&self, name: &str) -> bool {
        self.state().own.remove(&name.to_lowercase()).is_some()
    }

    pub(crate) fn own(&self, name: &str) -> Option<(String, Own)> {
        self.state().own.get(&name.to_lowercase()).cloned()
    }

    /// How many bytes a statement may hold.
    pub(crate) fn memory_limit(&self) -> usize {
        crate::memory::or_default(self.state().settings.memory_limit)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn engine(&self) -> Arc<SessionState> {
        let State {
            settings,
            engine: made,
            ..
        } = &mut *self.state();
        Arc::clone(made.get_or_insert_with(|| Arc::new(engine(settings))))
    }

    /// Does what `SET name = value` does.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        let mut state = self.state();
        state.settings.set(name, value)?;
        state.engine = None;
        Ok(())
    }
}
