//! The clauses of Hive's `CREATE TABLE` that Lakehead says another way.

use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use lakehead_catalog::hive_format;
use lakehead_connector::{Options, Result};

use super::words::{eat, list, option, word_or_text};

#[derive(Default)]
pub(super) struct HiveClauses {
    serde: Option<String>,
    /// Those of the table and of its SerDe. A `ROW FORMAT` is kept as the properties it stands for.
    pub(super) properties: Options,
}

impl HiveClauses {
    /// Takes one clause, if one comes next.
    pub(super) fn parse(&mut self, parser: &mut Parser<'_>) -> Result<bool, ParserError> {
        const DELIMITED: [(&str, &str); 6] = [
            ("FIELDS TERMINATED BY", "field.delim"),
            ("ESCAPED BY", "escape.delim"),
            ("COLLECTION ITEMS TERMINATED BY", "collection.delim"),
            ("MAP KEYS TERMINATED BY", "mapkey.delim"),
            ("LINES TERMINATED BY", "line.delim"),
            ("NULL DEFINED AS", "serialization.null.format"),
        ];
        if eat(parser, "ROW FORMAT DELIMITED") {
            self.serde = Some("LazySimpleSerDe".to_owned());
            while let Some((_, property)) = DELIMITED.iter().find(|(words, _)| eat(parser, words)) {
                self.properties.set(property, word_or_text(parser)?);
            }
        } else if eat(parser, "ROW FORMAT SERDE") {
            self.serde = Some(word_or_text(parser)?);
        } else if eat(parser, "WITH SERDEPROPERTIES") || eat(parser, "TBLPROPERTIES") {
            for (name, value) in list(parser, option)? {
                self.properties.set(&name, value);
            }
        } else if eat(parser, "CLUSTERED BY") || eat(parser, "SORTED BY") {
            list(parser, Parser::parse_order_by_expr)?;
        } else if eat(parser, "COMMENT") || eat(parser, "OUTPUTFORMAT") || eat(parser, "INTO") {
            word_or_text(parser)?;
            eat(parser, "BUCKETS");
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// See [`hive_format`].
    pub(super) fn format(
        &self,
        stored_as: Option<&str>,
        options: &mut Options,
    ) -> Result<Option<String>> {
        // Hive's strings escape a backslash, and ours do not.
        let properties = self
            .properties
            .iter()
            .map(|(name, value)| (name, value.replace("\\\\", "\\").replace("\\\"", "\"")));
        hive_format(
            stored_as,
            self.serde.as_deref(),
            &properties.collect(),
            options,
        )
    }
}
