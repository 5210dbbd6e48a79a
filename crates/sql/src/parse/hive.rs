//! The clauses of Hive's `CREATE TABLE` that Lakehead says another way.

use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use lakehead_connector::{Error, Options, Result};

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

    /// The format that these clauses and `stored_as` name. The options that they imply are added
    /// to `options`. Properties that mean nothing to a reader are dropped.
    pub(super) fn format(
        &self,
        stored_as: Option<&str>,
        options: &mut Options,
    ) -> Result<Option<String>> {
        let property = |name| self.properties.get(name);
        if property("transactional").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err(Error::unsupported(
                "a transactional table is Hive ACID, which Lakehead does not read",
            ));
        }
        let unsupported = ["escape.delim", "skip.footer.line.count"]
            .into_iter()
            .find(|name| property(name).is_some_and(|value| value != "0"));
        if let Some(name) = unsupported.or(property("line.delim")
            .filter(|delimiter| !["\\n", "\n"].contains(delimiter))
            .map(|_| "line.delim"))
        {
            return Err(Error::unsupported(format!(
                "text with Hive's {name} is not supported. Rewrite it as CSV."
            )));
        }
        if let Some((name, _)) = self
            .properties
            .iter()
            .find(|(name, _)| name.starts_with("mapping."))
        {
            return Err(Error::unsupported(format!(
                "the property {name} is not supported. Declare the column by its name in the files."
            )));
        }
        // Hive names a format by a word, or by the Java classes that read it.
        let stored_as = stored_as.map(str::to_lowercase);
        let is_text = stored_as
            .as_ref()
            .is_none_or(|format| format == "textfile" || format.ends_with(".textinputformat"));
        let class = match (is_text, &self.serde) {
            (true, Some(serde)) => serde.to_lowercase(),
            (true, None) if stored_as.is_some() => "lazysimpleserde".to_owned(),
            _ => stored_as
                .clone()
                .filter(|format| format.contains('.'))
                .unwrap_or_default(),
        };
        let class = class.rsplit('.').next().unwrap_or_default();
        let implied = match class {
            "" => return Ok(stored_as),
            "lazysimpleserde" => [
                ("delimiter", property("field.delim").unwrap_or("\\001")),
                ("quote", ""),
                (
                    "null",
                    property("serialization.null.format").unwrap_or("\\N"),
                ),
            ]
            .to_vec(),
            "opencsvserde" => [
                ("delimiter", property("separatorChar").unwrap_or(",")),
                ("quote", property("quoteChar").unwrap_or("\"")),
            ]
            .into_iter()
            .chain(property("escapeChar").map(|escape| ("escape", escape)))
            .collect(),
            _ => {
                return Ok(["parquet", "orc", "json"]
                    .into_iter()
                    .find(|format| class.contains(format))
                    .or(Some(class))
                    .map(str::to_owned));
            }
        };
        let layout = [
            ("header", "false"),
            ("decimal", "."),
            (
                "skip_rows",
                property("skip.header.line.count").unwrap_or("0"),
            ),
        ];
        for (name, value) in implied.into_iter().chain(layout) {
            if options.get(name).is_none() {
                // Hive's strings escape a backslash, and ours do not.
                options.set(name, value.replace("\\\\", "\\").replace("\\\"", "\""));
            }
        }
        Ok(Some("csv".to_owned()))
    }
}
