//! The way to a value within a document: `$.a.b[1]`, the pointer `/a/b/1`, one key, or one index.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use datafusion::error::Result;

use super::document::Json;
use crate::error::invalid;
use crate::typing::kernel::LastParsed;

pub(super) struct Path(Vec<Step>);

enum Step {
    Key(String),
    /// From the end, if it is negative.
    Index(i64),
    /// A pointer's step, which is a key in an object and an index in an array.
    Either(String),
    AllMembers,
    AllElements,
}

impl Path {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let unescaped = |step: &str| Step::Either(step.replace("~1", "/").replace("~0", "~"));
        Ok(Self(match text.split_at_checked(1) {
            _ if text.is_empty() => Vec::new(),
            Some(("/", pointer)) => pointer.split('/').map(unescaped).collect(),
            Some(("$", rest)) => steps(rest).ok_or_else(|| {
                invalid(format!(
                    "'{text:.60}' is no JSON path. Write one such as '$.user.tags[0]'."
                ))
            })?,
            _ => vec![Step::Key(text.to_owned())],
        }))
    }

    /// Those of a column of texts or of indexes. A run of one text is parsed once.
    pub(super) fn of_column(paths: &ArrayRef) -> Result<Vec<Option<Arc<Self>>>> {
        if let Some(indexes) = paths.as_primitive_opt::<Int64Type>() {
            return Ok(indexes
                .iter()
                .map(|index| Some(Arc::new(Self(vec![Step::Index(index?)]))))
                .collect());
        }
        let mut last = LastParsed::new();
        let mut parsed = |text| {
            last.get(text, |text| Self::parse(text).map(Arc::new))
                .cloned()
        };
        let texts = paths.as_string_view().iter();
        texts
            .map(|text| text.map(&mut parsed).transpose())
            .collect()
    }

    pub(super) fn has_wildcard(&self) -> bool {
        self.0
            .iter()
            .any(|step| matches!(step, Step::AllMembers | Step::AllElements))
    }

    pub(super) fn find<'a>(&self, document: Json<'a>) -> Result<Vec<Json<'a>>> {
        self.0.iter().try_fold(vec![document], |found, step| {
            let below = found.into_iter().map(|value| step.find(value));
            Ok(below.collect::<Result<Vec<_>>>()?.concat())
        })
    }
}

impl Step {
    fn find<'a>(&self, value: Json<'a>) -> Result<Vec<Json<'a>>> {
        let mut members = value.members()?.into_iter();
        let elements = value.elements()?.unwrap_or_default();
        let found = match self {
            Self::AllMembers => return Ok(members.map(|(_, member)| member).collect()),
            Self::AllElements => return Ok(elements),
            Self::Either(index) if !elements.is_empty() => index
                .parse()
                .ok()
                .and_then(|index: usize| elements.get(index).copied()),
            Self::Key(key) | Self::Either(key) => members
                .find(|(name, _)| name == key)
                .map(|(_, member)| member),
            Self::Index(index) => {
                let index = if *index < 0 {
                    index + elements.len() as i64
                } else {
                    *index
                };
                usize::try_from(index)
                    .ok()
                    .and_then(|index| elements.get(index).copied())
            }
        };
        Ok(Vec::from_iter(found))
    }
}

/// What follows the `$`.
fn steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some((key, after)) =
            enclosed(rest, ".\"", "\"").or_else(|| enclosed(rest, "['", "']"))
        {
            (Step::Key(key.to_owned()), after)
        } else if let Some((index, after)) = enclosed(rest, "[", "]") {
            match index {
                "*" => (Step::AllElements, after),
                _ => (
                    Step::Index(index.replacen("#-", "-", 1).parse().ok()?),
                    after,
                ),
            }
        } else {
            let key = rest.strip_prefix('.')?;
            match key.split_at(key.find(['.', '[']).unwrap_or(key.len())) {
                ("" | "**", _) => return None,
                ("*", after) => (Step::AllMembers, after),
                (key, _) if key.starts_with('"') => return None,
                (key, after) => (Step::Key(key.to_owned()), after),
            }
        };
        steps.push(step);
    }
    Some(steps)
}

fn enclosed<'a>(text: &'a str, opening: &str, closing: &str) -> Option<(&'a str, &'a str)> {
    text.strip_prefix(opening)?.split_once(closing)
}
