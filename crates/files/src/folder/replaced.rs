//! Which of a folder's files an overwrite removes.

use arrow::datatypes::{FieldRef, Fields};
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{ReadContext, Result, find_field};
use lakehead_formats::{FileOptions, Format, Naming};
use lakehead_table::Layout;

use super::existing::Existing;
use crate::sample::MIN_TEXT_BYTES;
use crate::tree::Candidate;

/// How many files or folders are looked at at once.
pub(super) const LOOKS_AT_ONCE: usize = 16;

impl Existing {
    /// Those of `files` that are the table's data, as it is or as it will be in `layout`.
    pub(super) async fn data<T>(
        &self,
        files: Vec<(Candidate, T)>,
        layout: Option<&Layout>,
        options: &FileOptions,
        cx: &ReadContext,
    ) -> Result<Vec<(Candidate, T)>> {
        let format = layout.map(|layout| layout.encoder.format());
        let new_columns = layout
            .filter(|layout| layout.encoder.format().is_text())
            .map(|layout| layout.schema.data_columns());
        let columns = [self.text_columns(options, cx).await, new_columns]
            .into_iter()
            .flatten();
        let judge = Judge {
            formats: [self.format(), format],
            columns: columns.reduce(|old, new| old.iter().chain(&new).cloned().collect()),
            options,
            cx,
        };
        let looks: Vec<_> = files.iter().map(|(file, _)| judge.is_data(file)).collect();
        let verdicts: Vec<_> = stream::iter(looks)
            .buffered(LOOKS_AT_ONCE)
            .try_collect()
            .await?;
        Ok(files
            .into_iter()
            .zip(verdicts)
            .filter_map(|(file, is_data)| is_data.then_some(file))
            .collect())
    }

    /// The columns of the table's text, unless all that its sample shows may be a note.
    async fn text_columns(&self, options: &FileOptions, cx: &ReadContext) -> Option<Fields> {
        let (file, _) = self.0.found.as_ref()?;
        let schema = match &self.0.schema {
            Some(schema) => schema.clone(),
            None if self.format().is_some_and(|old| !old.is_text()) => return None,
            None => file.schema(None, options, MIN_TEXT_BYTES, cx).await.ok()?,
        };
        // Prose has no delimiter that all its lines share.
        let is_data = file.format.is_some()
            || Naming::is_part(file.path.rsplit('/').next()?)
            || schema.rows > 0 && (schema.columns.len() > 1 || schema.format == Format::Json);
        (schema.format.is_text() && is_data).then_some(schema.columns)
    }
}

/// Tells the data of a table, as it is or as it will be, from the notes beside it.
struct Judge<'a> {
    formats: [Option<Format>; 2],
    /// The names by which a text file is known as the table's, if it is or will be of text.
    columns: Option<Fields>,
    options: &'a FileOptions,
    cx: &'a ReadContext,
}

impl Judge<'_> {
    async fn is_data(&self, file: &Candidate) -> Result<bool> {
        let mut formats = self.formats.into_iter().flatten();
        let content = file.clone().into_file();
        match file.naming {
            Naming::Says(said) => return Ok(formats.any(|format| format.mixes_with(said))),
            Naming::Doubtful | Naming::Other => return Ok(false),
            Naming::Unknown => return Ok(content.sniff(self.options, self.cx).await?.is_some()),
            Naming::Silent if Naming::is_part(file.name()) => return Ok(true),
            Naming::Silent if content.sniff(self.options, self.cx).await?.is_some() => {
                return Ok(true);
            }
            Naming::Silent | Naming::Text => {}
        }
        let Some(columns) = &self.columns else {
            return Ok(false);
        };
        if self.options.is_headless() {
            return Ok(true);
        }
        let text = content
            .schema(None, self.options, MIN_TEXT_BYTES, self.cx)
            .await;
        Ok(text.is_ok_and(|text| {
            let is_known = |column: &FieldRef| find_field(columns, column.name()).is_some();
            text.format == Format::Json || text.columns.iter().any(is_known)
        }))
    }
}
