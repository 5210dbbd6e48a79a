//! The guide's example works.

use lakehead::connector::{Counter, Row, TableDefinition};
use lakehead_testkit::Subject;

use self::source::Squares;
use crate::lake::Lake;

#[path = "../../examples/squares/source.rs"]
mod source;

#[tokio::test]
async fn example_conforms() -> Result<(), Box<dyn std::error::Error>> {
    let expected_rows = (0..20)
        .map(|n| Row(vec![n.into(), (n * n).into()]))
        .collect();
    let connectors = lakehead::connectors().with::<Squares>();
    let table = TableDefinition::new("squares://20");
    Subject::new(connectors, table, expected_rows)
        .refusing(TableDefinition::new("squares://many"), "squares://5")
        .check()
        .await?;
    Ok(())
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
