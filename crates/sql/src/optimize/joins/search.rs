//! Finds the cheapest tree of joins, from the cheapest for ever larger sets of inputs. With few
//! inputs it tries all. With many, only the most promising sets of each size go on.

use std::collections::BTreeMap;
use std::rc::Rc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;

use super::graph::Set;
use super::step::Steps;

/// What a row costs to hold and index, where one that is probed or given costs 1.
const BUILD_COST: f64 = 3.0;
/// The sets of one size that go on, times the number of inputs.
const BREADTH: usize = 640;

pub(super) struct Tree {
    pub(super) set: Set,
    pub(super) rows: f64,
    cost: f64,
    /// The rows of its inputs, which any tree must probe or hold.
    input_rows: f64,
    /// An attached input comes second.
    pub(super) parts: Option<[Rc<Tree>; 2]>,
}

impl Tree {
    /// Which of its parts is the build side. Between equals, it is the one that was written first.
    pub(super) fn builds_second([first, second]: &[Rc<Self>; 2]) -> bool {
        (second.rows, second.set.trailing_zeros()) < (first.rows, first.set.trailing_zeros())
    }

    fn promise(&self) -> f64 {
        self.cost - self.input_rows + self.rows
    }
}

pub(super) fn cheapest(steps: &Steps<'_>) -> Result<Rc<Tree>> {
    let graph = steps.graph;
    let leaves = graph.inputs.iter().enumerate().map(|(index, input)| {
        Rc::new(Tree {
            set: 1 << index,
            rows: input.rows,
            cost: 0.0,
            input_rows: input.rows,
            parts: None,
        })
    });
    let mut by_size = vec![Vec::new(), Vec::from_iter(leaves)];
    for size in 2..=graph.inputs.len() {
        let mut trees = joined(steps, &by_size, size, false);
        if trees.is_empty() {
            trees = joined(steps, &by_size, size, true);
        }
        trees.sort_by(|a, b| a.promise().total_cmp(&b.promise()));
        trees.truncate(BREADTH / graph.inputs.len());
        by_size.push(trees);
    }
    let whole = by_size.pop().and_then(|mut trees| trees.pop());
    whole.ok_or_else(|| internal_datafusion_err!("some joins have no order"))
}

/// The cheapest tree for each set of this size. Sets that nothing ties are joined only if one of them
/// is tied to nothing else either, or if it `must`.
fn joined(steps: &Steps<'_>, by_size: &[Vec<Rc<Tree>>], size: usize, must: bool) -> Vec<Rc<Tree>> {
    let mut best = BTreeMap::<Set, Rc<Tree>>::new();
    for smaller in 1..=size / 2 {
        for (first, second) in by_size[size - smaller]
            .iter()
            .flat_map(|first| by_size[smaller].iter().map(move |second| (first, second)))
        {
            if first.set & second.set != 0 || steps.attachment(first.set).is_some() {
                continue;
            }
            let Some(estimate) = steps.estimate([first.set, second.set], [first.rows, second.rows])
            else {
                continue;
            };
            if !(estimate.is_tied
                || must
                || steps.is_closed(first.set)
                || steps.is_closed(second.set))
            {
                continue;
            }
            let (built, probed) = (first.rows.min(second.rows), first.rows.max(second.rows));
            let cost = first.cost
                + second.cost
                + BUILD_COST * built
                + probed
                + estimate.pairs.max(estimate.rows);
            let set = first.set | second.set;
            if best.get(&set).is_none_or(|known| cost < known.cost) {
                let parts = Some([first, second].map(Rc::clone));
                best.insert(
                    set,
                    Rc::new(Tree {
                        set,
                        rows: estimate.rows,
                        cost,
                        input_rows: first.input_rows + second.input_rows,
                        parts,
                    }),
                );
            }
        }
    }
    best.into_values().collect()
}
