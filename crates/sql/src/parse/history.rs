//! The statements on a table's versions.

use std::time::Duration;

use datafusion::sql::sqlparser::ast::{Ident, TableVersion};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use lakehead_connector::Vacuum;

use super::words::{Parsing, eat, table_name};

const RETENTION_UNITS: [(&str, f64); 4] = [
    ("SECOND", 1.0),
    ("MINUTE", 60.0),
    ("HOUR", 3600.0),
    ("DAY", 86_400.0),
];

pub(crate) enum HistoryCommand {
    Describe { limit: Option<u64> },
    Restore(Box<TableVersion>),
    Optimize,
    Vacuum(Vacuum),
}

impl HistoryCommand {
    /// Parses one with its table, if one comes next.
    pub(super) fn parse(parser: &mut Parser<'_>) -> Parsing<Option<(Ident, Self)>> {
        // A table may be called `history`.
        let names_a_table = !matches!(parser.peek_nth_token(2).token, Token::EOF | Token::Period);
        Ok(Some(
            if names_a_table && (eat(parser, "DESCRIBE HISTORY") || eat(parser, "DESC HISTORY")) {
                let table = table_name(parser)?;
                (
                    table,
                    Self::Describe {
                        limit: eat(parser, "LIMIT")
                            .then(|| parser.parse_literal_uint())
                            .transpose()?,
                    },
                )
            } else if eat(parser, "RESTORE TABLE") || eat(parser, "RESTORE") {
                let table = table_name(parser)?;
                eat(parser, "TO");
                match parser.maybe_parse_table_version()? {
                    Some(version) => (table, Self::Restore(Box::new(version))),
                    None => {
                        return parser
                            .expected("VERSION AS OF or TIMESTAMP AS OF", parser.peek_token());
                    }
                }
            } else if eat(parser, "OPTIMIZE TABLE") || eat(parser, "OPTIMIZE") {
                (table_name(parser)?, Self::Optimize)
            } else if eat(parser, "VACUUM") {
                let (table, mut request) = (table_name(parser)?, Vacuum::default());
                request.retention = eat(parser, "RETAIN")
                    .then(|| retention(parser))
                    .transpose()?;
                request.is_dry_run = eat(parser, "DRY RUN");
                (table, Self::Vacuum(request))
            } else {
                return Ok(None);
            },
        ))
    }
}

fn retention(parser: &mut Parser<'_>) -> Parsing<Duration> {
    let token = parser.next_token();
    let count = match &token.token {
        Token::Number(digits, _) => digits.parse::<f64>().ok(),
        _ => None,
    };
    let unit = RETENTION_UNITS
        .iter()
        .find(|(unit, _)| eat(parser, unit) || eat(parser, &format!("{unit}S")));
    match count.zip(unit) {
        Some((count, (_, seconds))) => {
            Ok(Duration::try_from_secs_f64(count * seconds).unwrap_or(Duration::MAX))
        }
        None => parser.expected("a time, such as 168 HOURS", token),
    }
}
