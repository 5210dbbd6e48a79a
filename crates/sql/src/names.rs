//! Makes names match in any letter case, and keeps their spelling.
//!
//! The engine either folds names to lower case or matches them exactly. So it is told to match
//! exactly, and every word of a statement is first given the one spelling that its name has.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, SelectItem, SetExpr};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The spelling of each name, found by its lower case. `None` marks a name that has several.
#[derive(Default)]
pub(crate) struct Spellings {
    columns: HashMap<String, Option<String>>,
    others: HashMap<String, String>,
}

impl Spellings {
    /// Learns a table's names. Where an earlier table spells a column otherwise, that one wins.
    pub(crate) fn learn(&mut self, columns: &Fields) {
        let mut seen = HashSet::new();
        for column in columns {
            let folded = column.name().to_lowercase();
            let spelling = self
                .columns
                .entry(folded.clone())
                .or_insert(Some(column.name().clone()));
            if !seen.insert(folded) {
                *spelling = None;
            }
        }
        columns
            .iter()
            .for_each(|column| self.learn_nested(column.data_type()));
    }

    /// The fields of a struct cannot be renamed, so a second spelling makes both exact.
    fn learn_nested(&mut self, data_type: &DataType) {
        match data_type {
            DataType::List(element) => self.learn_nested(element.data_type()),
            DataType::Struct(fields) => {
                for field in fields {
                    let name = field.name();
                    let spelling = self
                        .columns
                        .entry(name.to_lowercase())
                        .or_insert(Some(name.clone()));
                    spelling.take_if(|known| known != name);
                    self.learn_nested(field.data_type());
                }
            }
            _ => {}
        }
    }

    /// The one spelling of an unquoted name. For a new name, that is this one.
    pub(crate) fn of(&mut self, name: &str) -> String {
        let folded = name.to_lowercase();
        match self.columns.get(&folded) {
            Some(spelling) => spelling.as_deref().unwrap_or(name).to_owned(),
            None => self
                .others
                .entry(folded)
                .or_insert_with(|| name.to_owned())
                .clone(),
        }
    }

    /// The tokens with every name in its one spelling. A quoted name changes only to a column's.
    pub(crate) fn apply(&mut self, tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
        let mut tokens = tokens.to_vec();
        for quoted_round in [true, false] {
            for token in &mut tokens {
                if let Token::Word(word) = &mut token.token
                    && word.quote_style.is_some() == quoted_round
                {
                    let spelling = self.of(&word.value);
                    if !quoted_round || self.columns.contains_key(&word.value.to_lowercase()) {
                        word.value = spelling;
                    }
                }
            }
        }
        tokens
    }
}

/// Names each computed column of `query` by its text in `typed`, the same query before it was
/// respelled. Returns the aliases that respelling changed, each with its typed form.
pub(crate) fn name_outputs(query: &mut Query, typed: &mut Query) -> HashMap<String, String> {
    let (mut taken, mut restored) = (HashSet::new(), HashMap::new());
    for (item, typed) in outputs(&mut query.body)
        .iter_mut()
        .zip(outputs(&mut typed.body))
    {
        match (&*item, &*typed) {
            (
                SelectItem::ExprWithAlias { alias, .. },
                SelectItem::ExprWithAlias { alias: typed, .. },
            ) => {
                restored.insert(alias.value.clone(), typed.value.clone());
            }
            (SelectItem::UnnamedExpr(expr), SelectItem::UnnamedExpr(typed))
                if !names_itself(expr) =>
            {
                let numbered = (2..).map(|number| format!("{typed}_{number}"));
                let name = std::iter::once(typed.to_string())
                    .chain(numbered)
                    .find(|name| taken.insert(name.clone()));
                let alias = Ident::with_quote('"', name.unwrap_or_default());
                *item = SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias,
                };
            }
            _ => {}
        }
    }
    restored
}

fn outputs(body: &mut SetExpr) -> &mut [SelectItem] {
    match body {
        SetExpr::Select(select) => &mut select.projection,
        SetExpr::Query(query) => outputs(&mut query.body),
        SetExpr::SetOperation { left, .. } => outputs(left),
        _ => &mut [],
    }
}

/// A column has a name, and `unnest` may give several.
fn names_itself(expr: &Expr) -> bool {
    match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => true,
        Expr::Nested(inner) => names_itself(inner),
        Expr::Function(call) => call.name.to_string().eq_ignore_ascii_case("unnest"),
        _ => false,
    }
}

/// The aliases of a query's columns as they were typed, by their spelling in its plan.
pub(crate) type Renames = HashMap<String, String>;

/// The columns of a plan, as its query gives them.
pub(crate) fn renamed(planned: &Schema, renames: &Renames) -> SchemaRef {
    let column = |field: &FieldRef| {
        let name = renames.get(field.name()).unwrap_or(field.name());
        Field::new(name, field.data_type().clone(), true)
    };
    Schema::new(Fields::from_iter(planned.fields().iter().map(column))).into()
}
