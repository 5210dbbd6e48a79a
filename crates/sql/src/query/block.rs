//! The text of a query or of one of its views, and what each table that it mentions stands for.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{self, Ident, TableFunctionArgs, TableVersion};
use lakehead_connector::{Error, Result, same_name};

use super::{SOURCE, TARGET, expansion};
use crate::catalogs::{Named, Scope};
use crate::parse::{Parsed, tokenize};
use crate::relation::Relation;
use crate::{Session, Statement, mentions};

const MAX_DEPTH: usize = 32;
const MAX_VIEWS: usize = 1_000;

pub(super) struct Block {
    pub(super) statement: Statement,
    /// The statement before any name was respelled.
    pub(super) typed: ast::Query,
    pub(super) mentions: Vec<Meaning>,
    /// The names that mentions go by already, in lower case.
    pub(super) aliases: HashSet<String>,
}

pub(super) enum Meaning {
    /// A table that `WITH` defines, or a stream's rows.
    Own,
    /// The relation at this position.
    Table(usize),
    /// The rows of several, and the column that gets each row's path.
    Files(Vec<usize>, Option<String>),
    View(Box<Block>),
}

/// Reads a statement's blocks, and gathers what they share.
pub(super) struct Reader<'a> {
    pub(super) session: &'a Session,
    pub(super) has_source: bool,
    pub(super) target: Option<&'a Relation>,
    pub(super) relations: Vec<Relation>,
    pub(super) mentions: usize,
    pub(super) has_wildcard: bool,
    views: usize,
    /// The views that are being read, the innermost last.
    open: Vec<Scope>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(session: &'a Session) -> Self {
        Self {
            session,
            has_source: false,
            target: None,
            relations: Vec::new(),
            mentions: 0,
            has_wildcard: false,
            views: 0,
            open: Vec::new(),
        }
    }

    pub(super) async fn block(&mut self, statement: Statement) -> Result<Block> {
        let mut typed = Parsed::new(statement.0.clone())?;
        expansion::check(typed.query()?)?;
        let (mut names, mut aliases) = (Vec::new(), HashSet::new());
        let seen = mentions::walk(typed.query()?, |mention| {
            let name = mention.name();
            let own_name = (name.quote_style != Some('\'') && mention.arguments().is_none())
                .then_some(name.value.as_str());
            aliases.extend(mention.alias().or(own_name).map(str::to_lowercase));
            names.push((
                name,
                mention.version().cloned(),
                mention.arguments().cloned(),
            ));
        });
        self.has_wildcard |= seen.has_wildcard;
        self.mentions += names.len();
        let mut mentions = Vec::new();
        for (name, version, arguments) in names {
            let is_defined = seen.common_tables.contains(&name.value.to_lowercase());
            mentions.push(self.meaning(&name, version, arguments, is_defined).await?);
        }
        Ok(Block {
            typed: typed.query()?.clone(),
            statement,
            mentions,
            aliases,
        })
    }

    pub(super) async fn view(&mut self, scope: Scope) -> Result<Block> {
        let name = scope.view.name.clone();
        self.views += 1;
        if self.open.iter().any(|open| {
            open.is_temporary == scope.is_temporary && same_name(&open.view.name, &name)
        }) {
            return Err(Error::invalid(format!("the view {name} reads itself")));
        } else if self.open.len() >= MAX_DEPTH || self.views > MAX_VIEWS {
            return Err(Error::invalid(format!("the query reads over {MAX_VIEWS} views, or views that are nested over {MAX_DEPTH} deep."))
                .with_hint("Write a part of it to a table first, and read that."));
        }
        let statement = Statement(tokenize(&scope.view.query)?).spelled_once_for_all()?;
        self.open.push(scope);
        let block = Box::pin(self.block(statement)).await;
        self.open.pop();
        block
    }

    /// If a `WITH` of the block `is_defined` with that name, the engine decides by its place which is meant.
    async fn meaning(
        &mut self,
        name: &Ident,
        version: Option<TableVersion>,
        arguments: Option<TableFunctionArgs>,
        is_defined: bool,
    ) -> Result<Meaning> {
        let (session, scope) = (self.session, self.open.last());
        let is_name = name.quote_style != Some('\'');
        let mut relation = match (self.target.filter(|_| scope.is_none()), arguments) {
            (_, Some(call)) => match session.reading(&name.value, &call, scope)? {
                Some(mut reading) if reading.relations.len() == 1 && reading.filename.is_none() => {
                    reading.relations.remove(0)
                }
                Some(reading) => {
                    self.mentions += reading.relations.len() - 1;
                    let positions = reading
                        .relations
                        .into_iter()
                        .map(|relation| self.position(relation));
                    return Ok(Meaning::Files(positions.collect(), reading.filename));
                }
                None => session.changes_named(&call, scope).await?,
            },
            _ if self.has_source && scope.is_none() && is_source(name) => return Ok(Meaning::Own),
            (Some(target), _) if name.value == TARGET => target.clone(),
            _ if is_name
                && version.is_none()
                && let Named::View(view) = session.named(&name.value, scope).await? =>
            {
                // A table of `WITH` may have the name of the view that it is in.
                let is_open = self
                    .open
                    .iter()
                    .any(|open| same_name(&open.view.name, &view.view.name));
                return match is_defined && is_open {
                    true => Ok(Meaning::Own),
                    false => Ok(Meaning::View(Box::new(
                        self.view(view)
                            .await
                            .map_err(|error| error.at(format_args!("view {name}")))?,
                    ))),
                };
            }
            _ if is_name
                && is_defined
                && Relation::find(session, &name.value, scope).await?.is_none() =>
            {
                return Ok(Meaning::Own);
            }
            _ => Relation::resolve_in(session, name, scope).await?,
        };
        if let Some(clause) = version {
            relation = session.as_of(relation, &clause)?;
        }
        Ok(Meaning::Table(self.position(relation)))
    }

    fn position(&mut self, relation: Relation) -> usize {
        self.relations
            .iter()
            .position(|known| known.is_same(&relation))
            .unwrap_or_else(|| {
                self.relations.push(relation);
                self.relations.len() - 1
            })
    }
}

pub(super) fn is_source(name: &Ident) -> bool {
    name.quote_style != Some('\'') && name.value.eq_ignore_ascii_case(SOURCE)
}
