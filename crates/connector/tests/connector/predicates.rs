use std::cmp::Ordering;

use arrow::datatypes::DataType;
use fastrand::Rng;
use lakehead_connector::{Comparison, Comparison::*, Predicate, Row, Statistics, Value, Zone};

use crate::generate;

fn predicate(rng: &mut Rng, types: &[DataType], depth: usize) -> Predicate {
    let column = rng.usize(..types.len());
    let (name, value) = (format!("c{column}"), generate::value(rng, &types[column]));
    match (rng.u8(..9), value) {
        (0, _) if depth > 0 => Predicate::And(vec![
            predicate(rng, types, depth - 1),
            predicate(rng, types, depth - 1),
        ]),
        (1, _) if depth > 0 => Predicate::Or(vec![
            predicate(rng, types, depth - 1),
            predicate(rng, types, depth - 1),
        ]),
        (2 | 3, _) if depth > 0 => !predicate(rng, types, depth - 1),
        (4, _) => Predicate::IsNull(name),
        (5, value) => Predicate::In(name, vec![value, generate::value(rng, &types[column])]),
        (6, Value::Text(text)) => Predicate::StartsWith(name, text.chars().take(2).collect()),
        (_, value) => Predicate::Compare(name, *rng.choice(Comparison::ALL).unwrap(), value),
    }
}

/// Statistics as a file would have them: NaN is left out of the bounds, and any part may be absent.
fn statistics(rng: &mut Rng, values: Vec<&Value>) -> Statistics {
    let is_nan = |value: &Value| matches!(value, Value::Float(value) if value.is_nan());
    let ordered = || {
        values
            .iter()
            .copied()
            .filter(|value| !value.is_null() && !is_nan(value))
    };
    let order = |a: &&Value, b: &&Value| a.compare(b).unwrap_or(Ordering::Equal);
    let mut known = |bound: Option<&Value>| {
        bound
            .filter(|_| rng.u8(..8) > 0)
            .cloned()
            .unwrap_or_default()
    };
    let mut statistics = Statistics::between(
        known(ordered().min_by(order)),
        known(ordered().max_by(order)),
    );
    statistics.may_hold_null = values.iter().any(|value| value.is_null()) || rng.u8(..8) == 0;
    statistics.may_hold_value = values.iter().any(|value| !value.is_null()) || rng.u8(..8) == 0;
    statistics.may_hold_nan = values.iter().any(|value| is_nan(value)) || rng.bool();
    statistics
}

#[test]
fn statistics_never_rule_out_a_matching_row() {
    let mut ruled_out = 0;
    for seed in 0..6000 {
        let mut rng = Rng::with_seed(seed);
        let types = [
            generate::data_type(&mut rng, 0),
            rng.choice([DataType::Float64, DataType::Utf8]).unwrap(),
        ];
        let (schema, count) = (generate::schema(types.clone()), rng.usize(1..4));
        let rows = generate::rows(&mut rng, &schema, count);
        let known = [0, 1]
            .map(|column| statistics(&mut rng, rows.iter().map(|row| &row.0[column]).collect()));
        let predicate = predicate(&mut rng, &types, 2);
        if !predicate.may_match(&|name: &str| known[schema.index_of(name).unwrap()].clone()) {
            let truths = predicate
                .evaluate(&Row::to_columns(&rows, &schema).unwrap())
                .unwrap();
            assert_eq!(
                truths.true_count(),
                0,
                "{predicate:?} matches one of {rows:?}"
            );
            ruled_out += 1;
        }
    }
    assert!(ruled_out > 1000, "only {ruled_out} were ruled out");
}

#[test]
fn bounds_rule_out_what_lies_beyond_them() {
    let zone = |_: &str| Statistics::between(10.into(), 20.into());
    let may_match =
        |comparison, value: i32| Predicate::compare("x", comparison, value).may_match(&zone);
    assert!(
        may_match(Eq, 10) && may_match(LtEq, 10) && may_match(GtEq, 20) && may_match(NotEq, 15)
    );
    assert!(!may_match(Eq, 21) && !may_match(Lt, 10) && !may_match(Gt, 20));
}

#[test]
fn unknown_statistics_keep_the_data() {
    for &comparison in Comparison::ALL {
        assert!(Predicate::compare("x", comparison, 1).may_match(&|_: &str| Statistics::default()));
    }
}

#[test]
fn possible_nan_keeps_the_data() {
    let mut known = Statistics::between(3.0.into(), 3.0.into());
    for predicate in [
        Predicate::compare("x", Gt, 10.0),
        Predicate::compare("x", NotEq, 3.0),
    ] {
        known.may_hold_nan = true;
        assert!(predicate.may_match(&|_: &str| known.clone()));
        known.may_hold_nan = false;
        assert!(!predicate.may_match(&|_: &str| known.clone()));
    }
}

#[test]
fn bloom_filter_rules_out_equality_and_not_its_opposite() {
    struct Empty;
    impl Zone for Empty {
        fn statistics(&self, _: &str) -> Statistics {
            Statistics::default()
        }
        fn may_contain(&self, _: &str, _: &Value) -> bool {
            false
        }
    }
    let listed = Predicate::In("x".into(), vec![1.into(), 2.into()]);
    assert!(!listed.may_match(&Empty));
    assert!((!listed).may_match(&Empty));
}

#[test]
fn evaluation_has_three_truth_values() {
    let rows = [1.into(), 2.into(), Value::Null].map(|value| Row(vec![value]));
    let batch = Row::to_columns(&rows, &generate::schema([DataType::Int32])).unwrap();
    let not_in = !Predicate::In("c0".into(), vec![1.into(), Value::Null]);
    assert_eq!(
        not_in.evaluate(&batch).unwrap(),
        vec![Some(false), None, None].into()
    );
}
