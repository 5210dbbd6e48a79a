use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::BinaryArray;
use arrow::datatypes::DataType;
use fastrand::Rng;
use lakehead_connector::{ErrorKind, PackedRows, Row, Value};

use crate::generate;

fn table(seed: u64) -> (Rng, arrow::datatypes::SchemaRef, Vec<Row>) {
    let mut rng = Rng::with_seed(seed);
    let width = rng.choice([0, 1, 2, 5, 5, 66]).unwrap();
    let schema = generate::schema(
        (0..width).map(|_| generate::data_type(&mut rng, if width > 5 { 1 } else { 2 })),
    );
    let count = rng.usize(..12);
    let rows = generate::rows(&mut rng, &schema, count);
    (rng, schema, rows)
}

/// As text, NaN equals itself and the two zeros differ.
fn assert_same(found: &[Row], expected: &[Row], seed: u64) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"), "seed {seed}");
}

#[test]
fn every_way_round_the_three_formats_keeps_every_value() {
    for seed in 0..400 {
        let (_, schema, rows) = table(seed);
        let columns = Row::to_columns(&rows, &schema).unwrap();
        let packed = PackedRows::from_rows(&rows, &schema).unwrap();
        assert_same(&Row::from_columns(&columns).unwrap(), &rows, seed);
        assert_same(&packed.to_rows().unwrap(), &rows, seed);
        assert_eq!(packed.to_columns().unwrap(), columns, "seed {seed}");
        assert_eq!(
            PackedRows::from_columns(&packed.to_columns().unwrap()).unwrap(),
            packed,
            "seed {seed}"
        );
    }
}

#[test]
fn slice_of_a_batch_converts_as_its_rows_alone_would() {
    for seed in 0..300 {
        let (mut rng, schema, rows) = table(seed);
        let start = rng.usize(..=rows.len());
        let part = &rows[start..rng.usize(start..=rows.len())];
        let slice = Row::to_columns(&rows, &schema)
            .unwrap()
            .slice(start, part.len());
        assert_same(&Row::from_columns(&slice).unwrap(), part, seed);
        let (sliced, alone) = (
            PackedRows::from_columns(&slice).unwrap(),
            PackedRows::from_rows(part, &schema).unwrap(),
        );
        assert!(sliced.iter().eq(alone.iter()), "seed {seed}");
    }
}

#[test]
fn damaged_packed_rows_are_an_error_and_never_a_panic() {
    let mut refused = 0;
    let asked =
        std::env::var("LAKEHEAD_FUZZ_ROUNDS").map_or(0, |text| text.parse::<u64>().unwrap());
    for seed in 0..asked.max(1500) {
        let (mut rng, schema, rows) = table(seed);
        let packed = PackedRows::from_rows(&rows, &schema).unwrap();
        let damage = |row: &[u8]| {
            let mut bytes = row.to_vec();
            match rng.choice(0..bytes.len()) {
                Some(at) if rng.u8(..20) == 0 => bytes.truncate(at),
                Some(at) => bytes[at] = rng.u8(..),
                None => {}
            }
            bytes
        };
        let damaged = PackedRows::new(
            schema,
            BinaryArray::from_iter_values(packed.iter().map(damage).collect::<Vec<_>>()),
        );
        let read = catch_unwind(AssertUnwindSafe(|| damaged.to_rows()));
        refused += usize::from(read.unwrap_or_else(|_| panic!("seed {seed}")).is_err());
    }
    assert!(refused > 300, "only {refused} were noticed");
}

#[test]
fn value_that_does_not_fit_names_its_column() {
    for (data_type, value) in [
        (DataType::Int8, Value::Int(300)),
        (DataType::UInt8, Value::Int(-1)),
        (DataType::Int64, Value::from("7")),
        (DataType::Decimal128(3, 1), Value::Decimal(1000)),
    ] {
        let error =
            Row::to_columns(&[Row(vec![value])], &generate::schema([data_type])).unwrap_err();
        assert!(error.to_string().starts_with("column c0: "), "{error}");
        assert_eq!(*error.kind(), ErrorKind::Invalid);
    }
}

#[test]
fn row_of_the_wrong_width_is_refused() {
    let error = Row::to_columns(&[Row(vec![])], &generate::schema([DataType::Int8])).unwrap_err();
    assert_eq!(error.to_string(), "a row has 0 values for 1 columns");
}

#[test]
fn type_with_no_packed_layout_is_refused_by_name() {
    let schema = generate::schema([DataType::Decimal256(50, 0)]);
    assert!(!PackedRows::can_hold(&schema));
    let error =
        PackedRows::from_columns(&arrow::array::RecordBatch::new_empty(schema)).unwrap_err();
    assert!(error.to_string().contains("c0 is Decimal256"), "{error}");
}

#[test]
fn unpacked_text_points_into_the_packed_buffer() {
    use arrow::array::AsArray;
    let rows = [Row(vec!["longer than a view holds inline".into()])];
    let packed = PackedRows::from_rows(&rows, &generate::schema([DataType::Utf8View])).unwrap();
    let columns = packed.to_columns().unwrap();
    let text = columns.column(0).as_string_view().value(0);
    assert!(
        packed
            .iter()
            .next()
            .unwrap()
            .as_ptr_range()
            .contains(&text.as_ptr())
    );
}
