//! The engine plans a table of `WITH` anew for each use, so a short query can stand for a vast one.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Query, VisitMut, VisitorMut};
use lakehead_connector::{Error, Result};

use crate::mentions;

const MAX_TABLES: usize = 10_000;

pub(super) fn check(query: &mut Query) -> Result<()> {
    match query.visit(&mut Sizes::default()) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(name) => Err(Error::invalid(format!(
            "{name} reads over {MAX_TABLES} tables, since a table of WITH is read again for each use. \
             Write a part of it to a table first, and read that."
        ))),
    }
}

/// How many tables each one of `WITH` reads, by its name in lower case.
#[derive(Default)]
struct Sizes(HashMap<String, usize>);

impl VisitorMut for Sizes {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let mut size = 0;
            mentions::walk(&mut table.query, |mention| {
                let known = self.0.get(&mention.name().value.to_lowercase());
                size += known.copied().unwrap_or(1);
            });
            let name = &table.alias.name.value;
            if size > MAX_TABLES {
                return ControlFlow::Break(name.clone());
            }
            self.0.insert(name.to_lowercase(), size.max(1));
        }
        ControlFlow::Continue(())
    }
}
