//! The query that finds what a statement edits. It is put together from the statement's own tokens.
//!
//! Its columns are the number of the clause that applies to a row, the values that all clauses assign, the source's
//! columns if a `*` needs them, and then the table's.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, ROW_ID, Result, RowStatement, same_name};

use crate::Statement;
use crate::parse::edit::{Action, Assignments, Clause, Edit, Expression, Tokens, When};
use crate::parse::{is_significant, template};
use crate::query::TARGET;
use crate::relation::Relation;
use crate::syntax::is_volatile;

/// A column that is true in each row of the source, and so null where a join has found none.
const IN_SOURCE: &str = "_lakehead_source";

#[derive(Default)]
struct Text(Tokens);

impl Text {
    /// Adds words of the program's own.
    fn sql(&mut self, text: &str) -> Result<&mut Self> {
        Ok(self.tokens(&template::filled(&format!(" {text} "), &[])?))
    }

    fn name(&mut self, name: &str) -> &mut Self {
        self.tokens(&template::name(name))
    }

    /// Adds the user's words.
    fn tokens(&mut self, tokens: &[TokenWithSpan]) -> &mut Self {
        self.0.extend_from_slice(tokens);
        self
    }

    fn column(&mut self, table: &str, column: Option<&str>) -> &mut Self {
        let column = column.map_or(Token::Mul, |name| Token::make_word(name, Some('"')));
        self.name(table)
            .tokens(&[Token::Period, column].map(TokenWithSpan::wrap))
    }

    /// Adds an expression in parentheses. If only the table `scope` has a row, its columns need no table before them.
    fn expression(&mut self, expression: &Expression, scope: Option<&str>) -> Result<&mut Self> {
        self.sql("(")?;
        for token in &expression.tokens {
            if let Some(table) = scope.filter(|_| {
                matches!(token.token, Token::Word(_)) && expression.bare_names.contains(&token.span)
            }) {
                self.name(table)
                    .tokens(&[TokenWithSpan::wrap(Token::Period)]);
            }
            self.0.push(token.clone());
        }
        self.sql(")")
    }
}

impl Clause {
    pub(super) fn assignments(&self) -> Option<&Assignments> {
        match &self.action {
            Action::Update(assignments) | Action::Insert(assignments) => Some(assignments),
            Action::Nothing | Action::Delete => None,
        }
    }

    pub(super) fn values(&self) -> &[Expression] {
        match self.assignments() {
            Some(Assignments::Listed(_, values)) => values,
            _ => &[],
        }
    }

    /// Refuses a column of the table that has no row in this clause. A subquery may mean another by its name.
    fn check_lacks(&self, absent: &str) -> Result<()> {
        let names_it = |expression: &Expression| {
            let is_query = |token: &TokenWithSpan| matches!(&token.token, Token::Word(word) if word.keyword == Keyword::FROM);
            let (tokens, is_absent) = (&expression.tokens, |name: &str| same_name(name, absent));
            let starts_name = |at: usize| at == 0 || tokens[at - 1].token != Token::Period;
            !tokens.iter().any(is_query)
                && tokens
                    .windows(2)
                    .enumerate()
                    .any(|(at, pair)| starts_name(at) && is_pair(pair, is_absent, &Token::Period))
        };
        match self.condition.iter().chain(self.values()).any(names_it) {
            true => Err(Error::invalid(format!(
                "a WHEN NOT MATCHED names a column of {absent}, which has no row there."
            ))
            .with_hint("Use the other table's column, or NULL.")),
            false => Ok(()),
        }
    }
}

impl Edit {
    /// Whether the query gives all the table's columns, and not only the rows' ids.
    pub(super) fn needs_old_rows(&self) -> bool {
        self.clauses
            .iter()
            .any(|clause| matches!(clause.action, Action::Update(_)))
    }

    fn has(&self, when: When) -> bool {
        self.clauses.iter().any(|clause| clause.when == when)
    }
}

/// The query for `edit`, whose table goes by `target`.
pub(super) fn finding(edit: &Edit, target: &str) -> Result<Statement> {
    let source = match &edit.source_name {
        Some(name) if name.quote_style == Some('\'') => Relation::at_location(&name.value).alias,
        Some(name) => name.value.clone(),
        None => "source".to_owned(),
    };
    let scope = |when| match when {
        When::Matched => None,
        When::NotMatched => Some(source.as_str()),
        When::NotMatchedBySource => Some(target),
    };
    for clause in &edit.clauses {
        match clause.when {
            When::Matched => {}
            When::NotMatched => clause.check_lacks(target)?,
            When::NotMatchedBySource => clause.check_lacks(&source)?,
        }
    }
    let (is_merge, choice) = (
        edit.statement == RowStatement::Merge,
        choice(edit, target, &source, scope)?,
    );
    let mut text = Text::default();
    text.tokens(&edit.with)
        .sql("SELECT")?
        .tokens(&choice)
        .sql("AS")?
        .name("the clause");
    for (number, clause) in edit.clauses.iter().enumerate() {
        for (index, value) in clause.values().iter().enumerate() {
            text.sql(",")?;
            // It must not fail on a row that another clause takes.
            match is_merge && !value.is_column {
                true => text
                    .sql("CASE WHEN")?
                    .tokens(&choice)
                    .sql(&format!("= {number} THEN"))?
                    .expression(value, scope(clause.when))?
                    .sql("END")?,
                false => text.expression(value, scope(clause.when))?,
            };
            text.sql("AS")?
                .name(&format!("value {index} of clause {number}"));
        }
    }
    if edit
        .clauses
        .iter()
        .any(|clause| matches!(clause.assignments(), Some(Assignments::All)))
    {
        text.sql(",")?.column(&source, None);
    }
    text.sql(",")?
        .column(target, (!edit.needs_old_rows()).then_some(ROW_ID))
        .sql("FROM")?;
    let (tables, condition) = (edit.source.as_deref(), edit.condition.as_deref());
    if is_merge {
        let join = match (
            edit.has(When::NotMatched),
            edit.has(When::NotMatchedBySource),
        ) {
            (false, false) => "JOIN",
            (true, false) => "LEFT JOIN",
            (false, true) => "RIGHT JOIN",
            (true, true) => "FULL JOIN",
        };
        text.sql("(SELECT *, true AS")?
            .name(IN_SOURCE)
            .sql("FROM")?
            .tokens(tables.unwrap_or_default());
        text.sql(") AS")?.name(&source).sql(join)?;
    }
    text.name(TARGET).sql("AS")?.name(target);
    if let Some(tables) = tables.filter(|_| !is_merge) {
        text.sql(",")?.tokens(tables);
    }
    if let Some(condition) = condition {
        text.sql(if is_merge { "ON" } else { "WHERE" })?
            .tokens(condition);
    }
    Ok(Statement(text.0))
}

/// An expression for the number of the clause that applies to a row, which is null if none does.
fn choice<'a>(
    edit: &Edit,
    target: &str,
    source: &str,
    scope: impl Fn(When) -> Option<&'a str>,
) -> Result<Tokens> {
    let mut text = Text::default();
    if edit.statement != RowStatement::Merge {
        return Ok(std::mem::take(&mut text.sql("0")?.0));
    }
    text.sql("(CASE")?;
    for (number, clause) in edit.clauses.iter().enumerate() {
        let is_null = |is_null: bool| if is_null { "IS NULL" } else { "IS NOT NULL" };
        text.sql("WHEN")?
            .column(target, Some(ROW_ID))
            .sql(is_null(clause.when == When::NotMatched))?;
        text.sql("AND")?
            .column(source, Some(IN_SOURCE))
            .sql(is_null(clause.when == When::NotMatchedBySource))?;
        if let Some(condition) = &clause.condition {
            let words = Vec::from_iter(
                condition
                    .tokens
                    .iter()
                    .filter(|token| is_significant(token))
                    .cloned(),
            );
            if words
                .windows(2)
                .any(|pair| is_pair(pair, is_volatile, &Token::LParen))
            {
                return Err(Error::unsupported(
                    "the condition of a WHEN may differ each time that it is asked.",
                )
                .with_hint("Make it a column of the source."));
            }
            text.sql("AND")?.expression(condition, scope(clause.when))?;
        }
        text.sql(&format!("THEN {number}"))?;
    }
    text.sql("END)")?;
    Ok(text.0)
}

/// Whether two tokens are a word that `is_wanted`, and then `next`.
pub(super) fn is_pair(
    pair: &[TokenWithSpan],
    is_wanted: impl Fn(&str) -> bool,
    next: &Token,
) -> bool {
    matches!(&pair[0].token, Token::Word(word) if is_wanted(&word.value)) && pair[1].token == *next
}
