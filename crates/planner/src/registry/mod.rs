//! Finds the connector for a table, a stream or a split.

mod catalogs;
mod streams;

use std::collections::BTreeMap;
use std::fmt;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    CatalogRole, Error, Export, Inference, Options, PARTITIONING, PRIMARY_KEY, REFERENCE,
    ReadContext, Result, Sink, Source, TableDefinition, Version, WriteMode, WriteRequest,
};

use self::catalogs::{CATALOG_OPTIONS, CatalogConnector};
use self::streams::StreamConnector;
pub use self::streams::StreamMode;
use crate::split::STREAM_PREFIX;
use crate::{Job, Split, Table, Writers, wire};

type Probe<T> = for<'a> fn(&'a TableDefinition, &'a ReadContext) -> BoxFuture<'a, Result<T>>;

type Position = for<'a> fn(
    &'a TableDefinition,
    &'a str,
    &'a ReadContext,
) -> BoxFuture<'a, Result<Option<String>>>;

#[derive(Clone)]
struct Connector {
    name: &'static str,
    aliases: &'static [&'static str],
    schemes: &'static [&'static str],
    options: &'static [&'static str],
    secrets: &'static [&'static str],
    refines: Option<&'static str>,
    recognizes: Probe<bool>,
    open: Probe<Table>,
    decode: fn(&[u8]) -> Result<Split>,
    sink: Option<Writing>,
}

#[derive(Clone, Copy)]
struct Writing {
    is_folder: bool,
    create: Probe<()>,
    take_snapshot: Probe<()>,
    export: Probe<Option<Box<dyn Export>>>,
    begin: for<'a> fn(
        &'a TableDefinition,
        &'a WriteRequest,
        &'a ReadContext,
    ) -> BoxFuture<'a, Result<Job>>,
    position: Position,
    positions: Probe<BTreeMap<String, String>>,
    decode: fn(&[u8]) -> Result<Writers>,
}

impl Connector {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.aliases.iter().copied().chain([self.name])
    }

    fn sink(&self) -> Result<Writing> {
        let refusal = || {
            Error::unsupported(format!(
                "the {} connector only reads. Write to another table.",
                self.name
            ))
        };
        self.sink.ok_or_else(refusal)
    }
}

/// A set of connectors. There is no global one: a program builds its own and passes it on.
#[derive(Clone, Default)]
pub struct Connectors {
    /// The latest is first.
    connectors: Vec<Connector>,
    streams: Vec<StreamConnector>,
    catalogs: Vec<CatalogConnector>,
    defaults: Options,
}

impl Connectors {
    /// No connectors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a connector. Where two claim a name, a scheme or a location, the later one wins.
    #[must_use]
    pub fn with<S: Source>(mut self) -> Self {
        let connector = Connector {
            name: S::NAME,
            aliases: S::ALIASES,
            schemes: S::SCHEMES,
            options: S::OPTIONS,
            secrets: S::SECRETS,
            refines: S::REFINES,
            recognizes: |table, cx| S::recognizes(table, cx).boxed(),
            open: |table, cx| {
                S::open(table, cx)
                    .map(|source| {
                        source.map(|source| Table::new(source).with_entry(table.entry.clone()))
                    })
                    .boxed()
            },
            decode: Split::decode::<S>,
            sink: None,
        };
        self.connectors.insert(0, connector);
        self
    }

    /// Adds a connector that also writes: `K`, and its source.
    #[must_use]
    pub fn with_sink<K: Sink>(self) -> Self {
        let mut all = self.with::<K::Source>();
        all.connectors[0].sink = Some(Writing {
            is_folder: K::IS_FOLDER,
            create: |table, cx| K::create(table, cx).boxed(),
            take_snapshot: |table, cx| K::take_snapshot(table, cx).boxed(),
            export: |table, cx| K::export(table, cx).boxed(),
            begin: |table, request, cx| {
                K::begin(table, request, cx)
                    .map(|sink| Job::new(sink?, table, request))
                    .boxed()
            },
            position: |table, stream, cx| K::position(table, stream, cx).boxed(),
            positions: |table, cx| K::positions(table, cx).boxed(),
            decode: Writers::decode::<K>,
        });
        all
    }

    /// Sets options for every table whose connector takes them, unless the table sets its own.
    /// An option that no connector takes is an error.
    pub fn with_defaults(mut self, defaults: Options) -> Result<Self> {
        let of_streams = self.streams.iter().flat_map(|stream| stream.options);
        let known: Vec<_> = self
            .connectors
            .iter()
            .flat_map(|connector| connector.options)
            .chain(of_streams)
            .copied()
            .chain((!self.catalogs.is_empty()).then_some(CATALOG_OPTIONS))
            .collect();
        defaults.check(&known)?;
        self.defaults = defaults;
        Ok(self)
    }

    /// Whether any connector or catalog has declared the option of this name as a secret.
    pub fn is_secret(&self, option: &str) -> bool {
        let option = &option.to_lowercase();
        if let Some(own) = option
            .strip_prefix(CATALOG_OPTIONS)
            .and_then(|rest| rest.rsplit('.').next())
        {
            return self
                .catalogs
                .iter()
                .any(|catalog| Options::is_among(own, catalog.secrets));
        }
        let of_streams = self.streams.iter().map(|stream| stream.secrets);
        let mut declared = self
            .connectors
            .iter()
            .map(|connector| connector.secrets)
            .chain(of_streams);
        declared.any(|secrets| Options::is_among(option, secrets))
    }

    /// Opens a table with the connector that its format names, else the one that owns its URL
    /// scheme, else the one that recognises what lies at its location.
    pub async fn open(&self, table: &TableDefinition, cx: &ReadContext) -> Result<Table> {
        if table.is_edited {
            check_write(table).await?;
        }
        let (connector, prepared) = match self.prepare_by(table.inference.clone(), table, cx).await
        {
            Ok(guess) => guess,
            Err(_) => self.prepare(table, cx).await?,
        };
        let failure = match (connector.open)(&prepared, cx).await {
            Ok(open) if table.version == Version::Latest => return Ok(open),
            Ok(open) => {
                return open
                    .history()
                    .map(drop)
                    .map(|()| open)
                    .map_err(|error| error.at(&table.location));
            }
            Err(error) => error,
        };
        // A closer look may find a table of another kind, which may also have been made since.
        match self.prepare(table, cx).await {
            Ok((other, prepared)) if other.name != connector.name => {
                (other.open)(&prepared, cx).await
            }
            _ => Err(failure),
        }
    }

    /// Opens a table after its sink, if it has one, has [made it exist](Sink::create).
    pub async fn create(&self, table: &TableDefinition, cx: &ReadContext) -> Result<Table> {
        let (connector, table) = self.prepare(table, cx).await?;
        if let Some(sink) = connector.sink {
            (sink.create)(&table, cx).await?;
        }
        (connector.open)(&table, cx).await
    }

    /// `table` as its connector would get it: with that connector as its format, unless it names
    /// one, and with the default options.
    #[doc(hidden)]
    pub async fn resolve(
        &self,
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<TableDefinition> {
        let (connector, mut table) = self.prepare(table, cx).await?;
        table
            .format
            .get_or_insert_with(|| connector.name.to_owned());
        Ok(table)
    }

    /// Gives `table` the format of the connector that refines its own, if one recognises it.
    #[doc(hidden)]
    pub async fn refine(&self, table: &mut TableDefinition, cx: &ReadContext) -> Result<()> {
        let Some(general) = table
            .format
            .as_deref()
            .and_then(|format| self.named(format).ok())
        else {
            return Ok(());
        };
        if let Some(special) = self.recognize(Some(general.name), table, cx).await? {
            table.format = Some(special.name.to_owned());
        }
        Ok(())
    }

    /// Starts to write a table, with the connector that [`Connectors::open`] would choose.
    #[doc(hidden)]
    pub async fn write(
        &self,
        table: &TableDefinition,
        request: &WriteRequest,
        cx: &ReadContext,
    ) -> Result<Job> {
        let (sink, table) = self.sink(table, cx).await?;
        if request.mode == WriteMode::Replace && table.partition_list()?.is_some() {
            return Err(Error::unsupported(format!(
                "the catalog lists the partitions of {}, so it cannot be replaced whole.",
                table.location
            ))
            .with_hint("Replace the partitions that get rows, and drop the others."));
        }
        check_write(&table).await?;
        (sink.begin)(&table, request, cx).await
    }

    /// See [`Sink::export`].
    #[doc(hidden)]
    pub async fn export(
        &self,
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<Option<Box<dyn Export>>> {
        let (sink, table) = self.sink(table, cx).await?;
        (sink.export)(&table, cx).await
    }

    /// See [`Sink::take_snapshot`].
    #[doc(hidden)]
    pub async fn take_snapshot(&self, table: &TableDefinition, cx: &ReadContext) -> Result<()> {
        let (connector, table) = self.prepare(table, cx).await?;
        match connector.sink {
            Some(sink) => (sink.take_snapshot)(&table, cx).await,
            None => Ok(()),
        }
    }

    /// `table` as its sink would get it, if it [is a folder](Sink::IS_FOLDER).
    #[doc(hidden)]
    pub async fn folder(
        &self,
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<Option<TableDefinition>> {
        let (sink, table) = self.sink(table, cx).await?;
        Ok(sink.is_folder.then_some(table))
    }

    /// See [`Sink::position`].
    #[doc(hidden)]
    pub async fn position(
        &self,
        table: &TableDefinition,
        stream: &str,
        cx: &ReadContext,
    ) -> Result<Option<String>> {
        let (sink, table) = self.sink(table, cx).await?;
        (sink.position)(&table, stream, cx).await
    }

    /// See [`Sink::positions`].
    #[doc(hidden)]
    pub async fn positions(
        &self,
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<BTreeMap<String, String>> {
        let (sink, table) = self.sink(table, cx).await?;
        (sink.positions)(&table, cx).await
    }

    /// Turns the bytes from [`Split::to_bytes`] back into a split.
    #[doc(hidden)]
    pub fn split(&self, bytes: &[u8]) -> Result<Split> {
        let (name, body) = wire::open(bytes)?;
        let of_stream = name.strip_prefix(STREAM_PREFIX);
        match self
            .streams
            .iter()
            .filter(|stream| Some(stream.name) == of_stream)
            .find_map(|stream| stream.decode)
        {
            Some(decode) => decode(body),
            None => (self.named(&name)?.decode)(body),
        }
    }

    /// Turns the bytes from [`Writers::to_bytes`] back into a factory of writers.
    #[doc(hidden)]
    pub fn writers(&self, bytes: &[u8]) -> Result<Writers> {
        let (name, body) = wire::open(bytes)?;
        (self.named(&name)?.sink()?.decode)(body)
    }

    async fn sink(
        &self,
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<(Writing, TableDefinition)> {
        if table.version != Version::Latest {
            return Err(
                Error::invalid("a past version cannot be written. Leave the version out.")
                    .at(&table.location),
            );
        }
        let (connector, table) = self.prepare(table, cx).await?;
        Ok((
            connector
                .sink()
                .map_err(|error| error.at(&table.location))?,
            table,
        ))
    }

    /// A table's connector, and its definition with the defaults that the connector takes.
    async fn prepare(
        &self,
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<(&Connector, TableDefinition)> {
        self.prepare_by(Inference::WideSample, table, cx).await
    }

    /// The same, where connectors spend this `effort` on recognising it.
    async fn prepare_by(
        &self,
        effort: Inference,
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<(&Connector, TableDefinition)> {
        let mut sought = table.clone();
        sought.inference = effort;
        let connector = self.find(&sought, cx).await?;
        if table.options.get(PARTITIONING).is_some() && !connector.options.contains(&PARTITIONING) {
            return Err(Error::unsupported(format!(
                "{} cannot be partitioned by a transform, since the {} connector has none.",
                table.location, connector.name
            ))
            .with_hint("Say STORED AS ICEBERG, or make a column of the transform's values."));
        }
        if table.options.get(PRIMARY_KEY).is_some() && !connector.options.contains(&PRIMARY_KEY) {
            return Err(Error::unsupported(format!(
                "{} cannot have a primary key, since the {} connector keeps none.",
                table.location, connector.name
            ))
            .with_hint("A live table can: make one with STORED AS LIVE."));
        }
        if let Some(name) = table
            .options
            .get(REFERENCE)
            .filter(|_| !connector.options.contains(&REFERENCE))
        {
            return Err(Error::invalid(format!(
                "'{name}' is no version of {}, since the {} connector keeps no branches or tags.",
                table.location, connector.name
            ))
            .with_hint("Give a number, or use TIMESTAMP AS OF."));
        }
        table.options.check(connector.options)?;
        Ok((connector, self.completed(table, connector.options)))
    }

    /// `table` with the defaults for those of the options `taken` that it does not set.
    fn completed(&self, table: &TableDefinition, taken: &[&str]) -> TableDefinition {
        let mut table = table.clone();
        for (name, value) in self.defaults.iter() {
            if Options::is_among(name, taken) && table.options.get(name).is_none() {
                table.options.set(name, value);
            }
        }
        table
    }

    async fn find(&self, table: &TableDefinition, cx: &ReadContext) -> Result<&Connector> {
        if let Some(format) = &table.format {
            return self.named(format);
        }
        if let Some(scheme) = scheme_of(table)
            && let Some(owner) = self
                .connectors
                .iter()
                .find(|connector| connector.schemes.contains(&&*scheme))
        {
            return Ok(owner);
        }
        let Some(general) = self.recognize(None, table, cx).await? else {
            return Err(Error::unsupported(format!(
                "no connector recognises {}. Name one with STORED AS: {}.",
                table.location,
                self.names().join(", ")
            )));
        };
        let special = self.recognize(Some(general.name), table, cx).await?;
        Ok(special.unwrap_or(general))
    }

    async fn recognize(
        &self,
        refined: Option<&str>,
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<Option<&Connector>> {
        for connector in &self.connectors {
            if connector.refines == refined
                && (connector.recognizes)(&self.completed(table, connector.options), cx).await?
            {
                return Ok(Some(connector));
            }
        }
        Ok(None)
    }

    fn named(&self, name: &str) -> Result<&Connector> {
        let called = |connector: &&Connector| connector.names().any(|known| known == name);
        self.connectors.iter().find(called).ok_or_else(|| {
            Error::unsupported(format!(
                "no connector is called {name}. These are: {}.",
                self.names().join(", ")
            ))
        })
    }

    fn names(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self
            .connectors
            .iter()
            .rev()
            .flat_map(Connector::names)
            .collect();
        names.dedup();
        names
    }
}

async fn check_write(table: &TableDefinition) -> Result<()> {
    match &table.entry {
        Some(entry) if table.role == CatalogRole::Describes => {
            entry.catalog.check_write(&entry.name).await
        }
        _ => Ok(()),
    }
}

fn scheme_of(table: &TableDefinition) -> Option<String> {
    Some(table.location.split_once("://")?.0.to_lowercase())
}

impl fmt::Debug for Connectors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
