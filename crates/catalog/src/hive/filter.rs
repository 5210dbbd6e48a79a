//! As much of a filter as a metastore is sure to judge as Lakehead does.
//!
//! The planner judges every partition again, so the catalog may keep too many, but never too few. It knows no
//! null, may compare text in any collation, and has no escape for a quote.

use arrow::temporal_conversions::date32_to_datetime;
use lakehead_connector::{Comparison, PartitionFilter, Predicate, Value, same_name};

use super::metastore::Table;
use super::types::is_plain;

/// Glue takes no longer one.
const MAX_BYTES: usize = 2048;
const MAX_LISTED: usize = 32;

/// How a catalog compares a partition's values, which it keeps as text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compares {
    /// As its database and its settings will. Only equal texts are sure to match.
    AsText,
    /// As the column's type says.
    ByType,
}

pub(super) fn expression(
    filter: &PartitionFilter,
    table: &Table,
    compares: Compares,
) -> Option<String> {
    Translator { table, compares }.implied(&Predicate::And(filter.predicates()))
}

struct Translator<'a> {
    table: &'a Table,
    compares: Compares,
}

impl Translator<'_> {
    /// An expression that holds wherever `predicate` does.
    fn implied(&self, predicate: &Predicate) -> Option<String> {
        let (parts, joint): (Vec<_>, _) = match predicate {
            Predicate::Compare(column, comparison, value) => {
                return self.comparison(column, *comparison, value);
            }
            Predicate::In(column, values) if values.len() <= MAX_LISTED => (
                values
                    .iter()
                    .map(|value| self.comparison(column, Comparison::Eq, value))
                    .collect::<Option<_>>()?,
                " or ",
            ),
            Predicate::Or(parts) => (
                parts
                    .iter()
                    .map(|part| self.implied(part))
                    .collect::<Option<_>>()?,
                " or ",
            ),
            Predicate::And(parts) => (
                parts.iter().filter_map(|part| self.implied(part)).collect(),
                " and ",
            ),
            _ => return None,
        };
        match &parts[..] {
            [] => None,
            [only] => Some(only.clone()),
            _ => Some(format!("({})", parts.join(joint))),
        }
        .filter(|text| text.len() <= MAX_BYTES)
    }

    fn comparison(&self, column: &str, comparison: Comparison, value: &Value) -> Option<String> {
        let key = self
            .table
            .partition_keys
            .iter()
            .find(|key| same_name(&key.name, column) && is_plain(&key.name))?;
        let is_typed = self.compares == Compares::ByType;
        let literal = match (key.kind.to_lowercase().as_str(), value) {
            _ if comparison == Comparison::NotEq => return None,
            ("string", Value::Text(text))
                if text.is_empty()
                    || text.contains(|letter: char| {
                        letter.is_control() || "'\"\\".contains(letter)
                    }) =>
            {
                return None;
            }
            // What has no letter sorts alike in any case, as a date in text does.
            ("string", Value::Text(text))
                if comparison == Comparison::Eq
                    || is_typed && text.bytes().all(|byte| byte < b'A') =>
            {
                format!("'{text}'")
            }
            ("tinyint" | "smallint" | "int" | "bigint", Value::Int(number @ 0..)) if is_typed => {
                number.to_string()
            }
            ("date", Value::Date(day @ 0..2_900_000)) if is_typed => {
                format!("'{}'", date32_to_datetime(*day)?.date())
            }
            _ => return None,
        };
        Some(format!("{} {comparison} {literal}", key.name))
    }
}

#[cfg(test)]
mod tests {
    use Comparison::*;

    use super::*;
    use crate::hive::metastore::Column;

    #[test]
    fn only_what_is_compared_alike_is_sent() {
        let keys = [
            ("s", "string"),
            ("n", "int"),
            ("d", "date"),
            ("c", "char(3)"),
        ];
        let table = Table {
            partition_keys: keys
                .map(|(name, kind)| Column {
                    name: name.into(),
                    kind: kind.into(),
                })
                .into(),
            ..Table::default()
        };
        let (is, text) = (Predicate::compare("S", Eq, "eu"), Some("s = 'eu'"));
        let cases = [
            (is.clone(), text, text),
            (Predicate::compare("s", Eq, "a' or 'b"), None, None),
            (Predicate::compare("s", Lt, "eu"), None, None),
            (Predicate::compare("s", NotEq, "eu"), None, None),
            (Predicate::compare("c", Eq, "eu"), None, None),
            (
                Predicate::compare("s", GtEq, "2026-01"),
                None,
                Some("s >= '2026-01'"),
            ),
            (
                Predicate::In("n".into(), vec![6.into(), 7.into()]),
                None,
                Some("(n = 6 or n = 7)"),
            ),
            (
                Predicate::compare("d", Lt, Value::Date(1)),
                None,
                Some("d < '1970-01-02'"),
            ),
            (
                Predicate::Or(vec![is.clone(), Predicate::IsNull("s".into())]),
                None,
                None,
            ),
            (
                Predicate::And(vec![is.clone(), Predicate::compare("other", Eq, 1)]),
                text,
                text,
            ),
            (!is, None, None),
        ];
        for (predicate, as_text, by_type) in cases {
            let sent = [Compares::AsText, Compares::ByType].map(|compares| {
                Translator {
                    table: &table,
                    compares,
                }
                .implied(&predicate)
            });
            assert_eq!(
                sent.each_ref().map(Option::as_deref),
                [as_text, by_type],
                "{predicate:?}"
            );
        }
    }
}
