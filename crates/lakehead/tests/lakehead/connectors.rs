//! The guide's example is the code that is compiled, and it works.

use lakehead::connector::{Counter, Row, TableDefinition};
use lakehead_testkit::Subject;

use self::source::Squares;
use crate::lake::Lake;

#[path = "../../examples/squares/source.rs"]
mod source;

#[test]
fn guide_shows_the_example_as_it_is() {
    let guide = include_str!("../../../../docs/connectors.md");
    assert!(guide.contains(include_str!("../../examples/squares/source.rs")));
}

#[tokio::test]
async fn example_conforms() {
    let rows = (0..20)
        .map(|n| Row(vec![n.into(), (n * n).into()]))
        .collect();
    Subject::new(
        lakehead::connectors().with::<Squares>(),
        TableDefinition::new("squares://20"),
        rows,
    )
    .refusing(TableDefinition::new("squares://many"), "squares://5")
    .check()
    .await
    .unwrap();
}

#[test]
fn example_joins_a_file_in_sql() {
    let mut lake = Lake::with(&[("f.csv", "n,word\n3,three\n")]);
    lake.use_connectors(lakehead::connectors().with::<Squares>());
    assert_eq!(
        lake.rows(
            "SELECT word, square FROM 'squares://5' JOIN '@f.csv' USING (n) WHERE square > 1"
        ),
        "three|9"
    );
    assert_eq!(lake.count(Counter::RowSplits), 2);
}
