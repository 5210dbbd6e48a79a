//! `ls`: the tables in a lake. It lists a table's top folder, and never its partitions but for a sample.

use futures::{StreamExt, stream};
use lakehead_connector::{Options, TableDefinition};
use lakehead_formats::Naming;
use lakehead_store::{Access, Entry, Kind, absolute, is_hidden};

use super::console::Console;
use super::output::{texts, write};
use super::{Stop, arguments};
use crate::{Error, Result, Session};

const OPENED_AT_ONCE: usize = 16;

/// The folders by which a table's format may be known.
const METADATA: [&str; 3] = ["_delta_log", "_lakehead", "metadata"];

pub(super) async fn ls(
    session: &Session,
    flags: &arguments::Ls,
    console: &Console,
) -> Result<(), Stop> {
    let look = async {
        let described =
            stream::iter(find(session, flags).await?).map(|path| describe(session, path));
        Ok::<_, Error>(described.buffered(OPENED_AT_ONCE).collect::<Vec<_>>().await)
    };
    let tables = console.watch(session.context(), look).await?;
    let column = |index: usize| texts(tables.iter().map(|table| table[index].clone()));
    write(
        flags.format,
        [
            ("table", column(0)),
            ("format", column(1)),
            ("partitioned_by", column(2)),
        ],
    )
}

/// Their paths, which start as the user has spelled the folder's.
async fn find(session: &Session, flags: &arguments::Ls) -> Result<Vec<String>> {
    let (cx, given) = (
        session.context(),
        TableDefinition::new(&flags.path).with_format("files"),
    );
    let (options, top) = (
        session.connectors().resolve(&given, cx).await?.options,
        absolute(&flags.path)?,
    );
    let store = Access::new(&options)?.store(&top, cx)?;
    if let Ok(Kind::File(_)) = store.kind(&top).await {
        return Ok(vec![flags.path.clone()]);
    }
    let shown = if flags.path == "." {
        String::new()
    } else {
        format!("{}/", flags.path.trim_end_matches('/'))
    };
    let (mut tables, mut level) = (Vec::new(), vec![String::new()]);
    for depth in 0..=flags.depth {
        let folders = Vec::from_iter(
            level
                .iter()
                .map(|below| format!("{}/{below}", top.trim_end_matches('/'))),
        );
        for (below, entries) in std::mem::take(&mut level)
            .into_iter()
            .zip(store.list(&folders).await)
        {
            let entries = match entries {
                Ok(entries) if depth == 0 && entries.is_empty() && lakehead_store::is_url(&top) => {
                    return Err(
                        Error::not_found(format!("there is nothing at {}.", flags.path))
                            .with_hint("Check the path."),
                    );
                }
                Err(error) if depth > 0 => {
                    cx.warn(error.to_string());
                    continue;
                }
                entries => entries?,
            };
            let folder = Some(format!("{shown}{below}"))
                .filter(|path| !path.is_empty())
                .unwrap_or("./".to_owned());
            let contents = Contents::of(&entries);
            if contents.is_one_table(depth == 0)
                || contents.has_metadata && has_own_format(session, &folder).await
            {
                tables.push(folder);
            } else {
                tables.extend(
                    contents
                        .files
                        .iter()
                        .map(|name| format!("{shown}{below}{name}")),
                );
                level.extend(
                    contents
                        .folders
                        .iter()
                        .map(|name| format!("{below}{name}/")),
                );
            }
        }
    }
    if let Some(first) = level.first() {
        cx.warn(format!(
            "did not look in {shown}{first}, or in others that deep. Raise --depth."
        ));
    }
    tables.sort();
    Ok(tables)
}

struct Contents<'a> {
    folders: Vec<&'a str>,
    /// Those that are named as data.
    files: Vec<&'a str>,
    has_metadata: bool,
}

impl<'a> Contents<'a> {
    fn of(entries: &'a [Entry]) -> Self {
        let names = |is_folder: bool| {
            let own = entries.iter().filter(move |entry| {
                entry
                    .kind
                    .as_ref()
                    .is_ok_and(|kind| (*kind == Kind::Folder) == is_folder)
            });
            own.map(|entry| entry.name.as_str())
                .filter(|name| !is_hidden(name))
        };
        let is_data = |name: &&str| match Naming::of(name) {
            Naming::Says(_) => !Naming::is_note(name),
            naming => naming == Naming::Silent && Naming::is_part(name),
        };
        Self {
            folders: names(true).collect(),
            files: names(false).filter(is_data).collect(),
            has_metadata: entries
                .iter()
                .any(|entry| METADATA.contains(&entry.name.as_str())),
        }
    }

    /// Files are the parts of one table if their names differ only in digits, or are those that engines give.
    fn is_one_table(&self, is_top: bool) -> bool {
        let pattern = |name: &str| {
            name.replace(
                |letter: char| letter.is_ascii_hexdigit() || "-_".contains(letter),
                "",
            )
        };
        let has_digit = |name: &str| name.contains(|letter: char| letter.is_ascii_digit());
        let are_parts = match &self.files[..] {
            [] => false,
            [only] => !is_top || Naming::is_part(only),
            [first, ..] => self.files.iter().all(|name| {
                Naming::is_part(name) || has_digit(name) && pattern(name) == pattern(first)
            }),
        };
        self.folders.iter().any(|name| name.contains('=')) || self.folders.is_empty() && are_parts
    }
}

async fn has_own_format(session: &Session, folder: &str) -> bool {
    let table = session
        .connectors()
        .resolve(&TableDefinition::new(folder), session.context())
        .await;
    table.is_ok_and(|table| table.format.as_deref() != Some("files"))
}

/// Its path, its format and its partition columns. One that cannot be opened is listed all the same.
async fn describe(session: &Session, path: String) -> [String; 3] {
    match session
        .connectors()
        .open(&TableDefinition::new(&path), session.context())
        .await
    {
        Ok(table) => {
            let facts = Options::from_iter(table.details());
            let format = facts
                .get("format")
                .filter(|_| table.connector() == "files")
                .unwrap_or(table.connector());
            let keys = Vec::from_iter(table.schema().keys().iter().map(|key| key.name().as_str()))
                .join(", ");
            [
                path,
                format.to_lowercase(),
                facts.get("partitioning").map_or(keys, str::to_owned),
            ]
        }
        Err(error) => {
            session.context().warn(error.to_string());
            [path, "unreadable".to_owned(), String::new()]
        }
    }
}
