//! One join of two sets of inputs: what it must test, and how many rows it gives.
//!
//! A key is taken to be unique in the smaller of its tables, and to be a foreign key in the other.

use std::sync::Arc;

use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, conjunction};

use super::graph::{Attachment, Graph, Set, equal};
use crate::join::{Keep, Kind};
use crate::optimize::cardinality::Domain;
use crate::optimize::selectivity::shares;
use crate::typing::fails_on_some_value;

/// An anti join is taken to keep at least this share of its rows.
const LEAST_UNMATCHED: f64 = 0.1;

/// A graph, with what the search asks of it worked out beforehand.
pub(super) struct Steps<'a> {
    pub(super) graph: &'a Graph,
    classes: Vec<Class>,
    /// The share that each of the graph's conditions keeps.
    shares: Vec<f64>,
    /// For each input, the keys of its attachment.
    attached: Vec<Vec<Class>>,
}

/// Expressions that must all be equal. So `a.k = b.k AND b.k = c.k` lets `a` be joined to `c`.
/// Where there are more than two, each is a column of another input, and one key ties any two sets.
struct Class {
    members: Vec<Member>,
    /// The pairs of inputs that the query itself has tied.
    written: Vec<Set>,
}

struct Member {
    expr: PhysicalExprRef,
    needs: Set,
    domain: Domain,
}

/// What a join tests. Each key is on the first set, and then on the second.
pub(super) struct Tests {
    /// With the first set as the build side.
    pub(super) kind: Kind,
    pub(super) keys: Vec<[PhysicalExprRef; 2]>,
    pub(super) nulls_match: bool,
    pub(super) within: Option<PhysicalExprRef>,
    /// On the rows that it gives, in turn.
    pub(super) after: Vec<PhysicalExprRef>,
}

pub(super) struct Estimate {
    pub(super) rows: f64,
    /// The pairs that are looked at.
    pub(super) pairs: f64,
    /// Whether any condition ties the two sets.
    pub(super) is_tied: bool,
}

fn within(part: Set, whole: Set) -> bool {
    part & !whole == 0
}

impl<'a> Steps<'a> {
    pub(super) fn new(graph: &'a Graph) -> Self {
        let class = |sides: &[PhysicalExprRef; 2]| {
            let member = |expr| Member {
                needs: graph.needs(expr),
                domain: graph.known.domain(expr),
                expr: Arc::clone(expr),
            };
            let members = Vec::from_iter(sides.iter().map(member));
            Class {
                written: vec![members[0].needs | members[1].needs],
                members,
            }
        };
        let is_free = |member: &Member| {
            member.expr.is::<Column>()
                && graph.inputs[member.needs.trailing_zeros() as usize]
                    .attachment
                    .is_none()
        };
        let mut classes = Vec::<Class>::new();
        for equality in &graph.equalities {
            let mut new = class(equality);
            while let Some(index) = classes.iter().position(|old| {
                old.members.iter().chain(&new.members).all(is_free) && old.extends(&new)
            }) {
                new = classes.remove(index).merged(new);
            }
            classes.push(new);
        }
        let share = |expr| shares(expr, &|position| graph.known.columns[position].spread).rows;
        let keys = |attachment: &Attachment| attachment.keys.iter().map(class).collect();
        Self {
            classes,
            shares: graph
                .conditions
                .iter()
                .map(|condition| share(&condition.expr))
                .collect(),
            attached: graph
                .inputs
                .iter()
                .map(|input| input.attachment.as_ref().map(keys).unwrap_or_default())
                .collect(),
            graph,
        }
    }

    /// The attachment of the input that `set` is alone.
    pub(super) fn attachment(&self, set: Set) -> Option<&'a Attachment> {
        let input = set
            .is_power_of_two()
            .then(|| &self.graph.inputs[set.trailing_zeros() as usize])?;
        input.attachment.as_ref()
    }

    /// Whether nothing ties these inputs to any other.
    pub(super) fn is_closed(&self, set: Set) -> bool {
        let attached = self
            .graph
            .inputs
            .iter()
            .enumerate()
            .filter_map(|(index, input)| Some(input.attachment.as_ref()?.needs | 1 << index));
        let ties = self.classes.iter().map(Class::needs).chain(
            self.graph
                .conditions
                .iter()
                .map(|condition| condition.needs),
        );
        ties.chain(attached)
            .all(|tie| tie & set == 0 || within(tie, set))
    }

    /// The conditions on one free input alone, in turn.
    pub(super) fn own_conditions(&self, set: Set) -> Vec<PhysicalExprRef> {
        self.grouped(|needs| needs == set && self.attachment(set).is_none())
    }

    /// An attached input comes second.
    pub(super) fn tests(&self, sets: [Set; 2]) -> Tests {
        let is_due = |needs| self.is_due(needs, sets);
        let (attachment, mut keys, mut after) = (self.attachment(sets[1]), Vec::new(), Vec::new());
        for class in &self.classes {
            // The larger table's column reaches the larger scan as a hint.
            let largest = |set| {
                class
                    .among(set)
                    .max_by(|a, b| a.domain.table_rows.total_cmp(&b.domain.table_rows))
            };
            match (sets.map(largest), &class.members[..]) {
                ([Some(first), Some(second)], _) if attachment.is_none() => {
                    keys.push([first, second].map(|member| Arc::clone(&member.expr)))
                }
                (_, [first, second]) if is_due(class.needs()) => after.push(equal(
                    &[first, second].map(|member| Arc::clone(&member.expr)),
                )),
                _ => {}
            }
        }
        // A condition may keep an equality from failing.
        let guarded =
            Vec::from_iter(after.extract_if(.., |equality| fails_on_some_value(equality)));
        after.extend(self.grouped(is_due).into_iter().chain(guarded));
        match attachment {
            Some(Attachment {
                kind,
                keys,
                nulls_match,
                condition,
                ..
            }) => Tests {
                kind: *kind,
                keys: keys.clone(),
                nulls_match: *nulls_match,
                within: condition.clone(),
                after,
            },
            None => {
                let within = (!after.is_empty()).then(|| after.remove(0));
                Tests {
                    kind: Kind::INNER,
                    keys,
                    nulls_match: false,
                    within,
                    after,
                }
            }
        }
    }

    /// `None` if the second set is an attached input, and the first lacks what it needs.
    pub(super) fn estimate(&self, sets: [Set; 2], rows: [f64; 2]) -> Option<Estimate> {
        let attachment = self.attachment(sets[1]);
        let classes = match attachment {
            Some(attachment) if !within(attachment.needs, sets[0]) => return None,
            Some(_) => &self.attached[sets[1].trailing_zeros() as usize],
            None => &self.classes,
        };
        let values = key_values(classes, sets, rows);
        let pairs = rows[0] * (rows[1] / values.unwrap_or(1.0));
        let due = self
            .graph
            .conditions
            .iter()
            .zip(&self.shares)
            .filter(|(condition, _)| self.is_due(condition.needs, sets));
        let share = due
            .map(|(_, share)| *share)
            .reduce(|all, share| all * share);
        let joined = match attachment.map_or(Kind::INNER, |attachment| attachment.kind) {
            Kind {
                build: Keep::None, ..
            } => pairs,
            Kind {
                pairs: true,
                probe: Keep::None,
                ..
            } => pairs.max(rows[0]),
            Kind { pairs: true, .. } => pairs.max(rows[0]).max(rows[1]),
            Kind {
                build: Keep::Matched,
                ..
            } => pairs.min(rows[0]),
            Kind { .. } => (rows[0] - pairs).max(rows[0] * LEAST_UNMATCHED),
        };
        Some(Estimate {
            rows: (joined * share.unwrap_or(1.0)).clamp(1.0, f64::MAX),
            pairs,
            is_tied: attachment.is_some() || values.is_some() || share.is_some(),
        })
    }

    /// Whether this join is the first whose rows have all that something `needs`.
    fn is_due(&self, needs: Set, [first, second]: [Set; 2]) -> bool {
        within(needs, first | second)
            && !within(needs, first)
            && (!within(needs, second) || self.attachment(second).is_some())
    }

    fn grouped(&self, is_chosen: impl Fn(Set) -> bool) -> Vec<PhysicalExprRef> {
        let chosen: Vec<_> = self
            .graph
            .conditions
            .iter()
            .filter(|condition| is_chosen(condition.needs))
            .collect();
        let groups = chosen.chunk_by(|a, b| a.group == b.group);
        groups
            .map(|group| conjunction(group.iter().map(|part| Arc::clone(&part.expr))))
            .collect()
    }
}

/// One key between two inputs: about how many values it has, and how many all their keys can have together.
#[derive(Clone, Copy)]
struct Tie {
    pair: Set,
    values: f64,
    most: f64,
}

/// How many different keys the rows of two sets are spread over, if they share any.
fn key_values(classes: &[Class], sets: [Set; 2], rows: [f64; 2]) -> Option<f64> {
    // For each pair of inputs: the values of its keys together, which one table cannot exceed.
    let mut tied = Vec::<(Set, f64)>::new();
    for class in classes {
        let shared = class
            .members
            .iter()
            .map(|member| member.domain.values())
            .fold(f64::MAX, f64::min);
        let pairs = class
            .among(sets[0])
            .flat_map(|first| class.among(sets[1]).map(move |second| [first, second]));
        let tie = |pair: [&Member; 2]| {
            let side = usize::from(pair[1].domain.table_rows < pair[0].domain.table_rows);
            let smaller = pair[side].domain;
            Tie {
                pair: pair[0].needs | pair[1].needs,
                // A calendar has more days than any fact, unless a filter has left fewer.
                values: shared.max(smaller.remaining.min(rows[side])),
                most: smaller.table_rows,
            }
        };
        // The keys count as those of the pair that the query has tied, if it is among them.
        let merged = |earlier: Tie, next: Tie| Tie {
            values: earlier.values.min(next.values),
            ..if class.written.contains(&earlier.pair) {
                earlier
            } else {
                next
            }
        };
        let Some(Tie { pair, values, most }) = pairs.map(tie).reduce(merged) else {
            continue;
        };
        match tied.iter_mut().find(|(known, _)| *known == pair) {
            Some((_, all)) => *all = (*all * values).min(most).max(*all).max(values),
            None => tied.push((pair, values)),
        }
    }
    tied.into_iter()
        .map(|(_, values)| values)
        .reduce(|all, values| all * values)
}

impl Class {
    fn needs(&self) -> Set {
        self.members
            .iter()
            .fold(0, |set, member| set | member.needs)
    }

    fn among(&self, set: Set) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(move |member| within(member.needs, set))
    }

    /// Whether the two share a member, and together have at most one of each input.
    fn extends(&self, other: &Self) -> bool {
        let pairs = self
            .members
            .iter()
            .flat_map(|ours| other.members.iter().map(move |theirs| (ours, theirs)));
        let mut alike = pairs
            .filter(|(ours, theirs)| ours.needs == theirs.needs)
            .peekable();
        alike.peek().is_some() && alike.all(|(ours, theirs)| ours.expr.eq(&theirs.expr))
    }

    fn merged(mut self, other: Self) -> Self {
        let known = self.needs();
        self.members.extend(
            other
                .members
                .into_iter()
                .filter(|member| member.needs & known == 0),
        );
        self.written.extend(other.written);
        self
    }
}
