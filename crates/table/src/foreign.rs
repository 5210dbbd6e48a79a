//! Table formats whose folders look like plain ones. Their files include rows that were deleted,
//! replaced or never committed, so reading them as files would give wrong answers.

use lakehead_connector::{Error, Result};
use lakehead_store::{Entry, Kind, Store};

use crate::TableLocation;
use crate::hive::Segment;

#[derive(Clone, Copy)]
enum Foreign {
    Delta,
    Hudi,
    Iceberg,
    Acid,
}

/// Folders at a table's root that give its format away.
const MARKERS: [(&str, Foreign); 2] = [("_delta_log", Foreign::Delta), (".hoodie", Foreign::Hudi)];

/// Refuses a folder whose `entries` show it to be such a table.
pub async fn check_folder(store: &dyn Store, folder: &str, entries: &[Entry]) -> Result<()> {
    for Entry { name, .. } in entries
        .iter()
        .filter(|entry| matches!(entry.kind, Ok(Kind::Folder)))
    {
        if let Some((_, format)) = MARKERS.iter().find(|(marker, _)| marker == name) {
            return Err(format.refusal(folder, "is"));
        }
        if is_acid(name) {
            return Err(Foreign::Acid.refusal(folder, "is part of"));
        }
        if name == "metadata" && has_iceberg_metadata(store, folder).await? {
            return Err(Foreign::Iceberg.refusal(folder, "is"));
        }
    }
    Ok(())
}

/// One partition of such a table is no more a plain folder than the whole is.
pub async fn check_above(store: &dyn Store, folder: &str) -> Result<()> {
    match table_above(store, folder).await {
        Some(format) => Err(format.refusal(folder, "is part of")),
        None => Ok(()),
    }
}

/// Refuses to put the file `path` among those of such a table, which would not know of it.
pub async fn check_outside(store: &dyn Store, path: &str) -> Result<()> {
    let folders = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    // A bucket is the last folder of a URL.
    for folder in folders.take_while(|folder| !folder.ends_with(":/")) {
        let format = match marked(store, folder).await {
            None => iceberg_above(store, folder).await,
            found => found,
        };
        if let Some(format) = format {
            return Err(Error::invalid(format!(
                "{path} would lie among the files of {}, which only its own commits may change.",
                format.names().0
            ))
            .with_hint("Write it elsewhere, or INSERT INTO that table."));
        }
    }
    Ok(())
}

/// One who may not look above the folder can still use it.
async fn table_above(store: &dyn Store, folder: &str) -> Option<Foreign> {
    let mut table = folder.trim_end_matches('/');
    while let Some((parent, name)) = table.rsplit_once('/')
        && Segment::parse(name).is_some()
    {
        table = parent;
        if let Some(format) = marked(store, table).await {
            return Some(format);
        }
    }
    iceberg_above(store, table).await
}

/// Iceberg, if `folder` is one of the two in which such a table keeps its files.
async fn iceberg_above(store: &dyn Store, folder: &str) -> Option<Foreign> {
    let root = ["/data", "/metadata"]
        .iter()
        .find_map(|own| folder.strip_suffix(own))?;
    let is_iceberg = has_iceberg_metadata(store, &format!("{root}/")).await;
    is_iceberg.unwrap_or(false).then_some(Foreign::Iceberg)
}

async fn marked(store: &dyn Store, table: &str) -> Option<Foreign> {
    for (marker, format) in MARKERS {
        if store.kind(&format!("{table}/{marker}")).await.is_ok() {
            return Some(format);
        }
    }
    None
}

/// The hidden folder that shows a table's location to be taken by such a format, if one does.
pub async fn marker(location: &TableLocation) -> Result<Option<String>> {
    for (marker, _) in MARKERS {
        if location.has_folder(&format!("{marker}/")).await? {
            return Ok(Some(marker.to_owned()));
        }
    }
    Ok(None)
}

async fn has_iceberg_metadata(store: &dyn Store, root: &str) -> Result<bool> {
    let inside = store.list_one(&format!("{root}metadata/")).await?;
    Ok(inside
        .iter()
        .any(|entry| entry.name.contains(".metadata.json") || is_mark(&entry.name)))
}

/// Whether this is the name of the hidden file by which a load marks a table that it is yet to make.
pub fn is_mark(name: &str) -> bool {
    name.starts_with('.') && name.ends_with(".load")
}

/// `base_0000005`, `delta_0000001_0000001_0000` and their like. Hive pads to seven digits.
fn is_acid(name: &str) -> bool {
    let rest = ["base_", "delta_", "delete_delta_"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix));
    let id = rest.and_then(|rest| rest.split('_').next());
    id.is_some_and(|id| {
        (id.len() == 7 || id.starts_with('0') && id.len() > 7)
            && id.bytes().all(|byte| byte.is_ascii_digit())
    })
}

impl Foreign {
    /// What a table of it is called, and its name in `STORED AS` if it has one.
    fn names(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Delta => ("a Delta table", Some("DELTA")),
            Self::Iceberg => ("an Iceberg table", Some("ICEBERG")),
            Self::Hudi => ("a Hudi table", None),
            Self::Acid => ("a Hive ACID table", None),
        }
    }

    fn refusal(self, folder: &str, is: &str) -> Error {
        let (table, format) = self.names();
        let hint = match format {
            Some(format) => format!(
                "Name its root folder, with no glob, and leave STORED AS out or say {format}."
            ),
            None => "Export it to Parquet with the tool that wrote it.".to_owned(),
        };
        Error::unsupported(format!(
            "{folder} {is} {table}, and as plain files it would give wrong rows. {hint}"
        ))
    }
}
