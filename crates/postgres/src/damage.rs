//! A garbled message gives rows or a refusal, and no panic. `LAKEHEAD_FUZZ_ROUNDS` raises the count of rounds.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use fastrand::Rng;

use crate::catalog::{SourceColumn, Table};
use crate::changes::Decoder;
use crate::connection::Connection;
use crate::rows::Rows;
use crate::scalar::Scalar;

const OID: u32 = 7;

/// A type's oid and modifier, whether the column is an array of it, and a value as text and in binary.
type Sample = ((u32, i32), bool, &'static str, &'static [u8]);

const SAMPLES: [Sample; 13] = [
    ((20, -1), false, "-5", &[0xff; 8]),
    ((16, -1), false, "t", &[1]),
    ((21, -1), false, "12", &[0, 12]),
    ((700, -1), false, "1.5e3", &[0x3f, 0x80, 0, 0]),
    (
        (1700, (9 << 16) + 2 + 4),
        false,
        "-12.50",
        &[0, 2, 0, 0, 0x40, 0, 0, 2, 0, 12, 0x13, 0x88],
    ),
    ((1082, -1), false, "0044-03-15 BC", &[0, 0, 1, 0]),
    (
        (1184, -1),
        false,
        "2026-03-09 15:47:05.25+00",
        &[0, 2, 0, 0, 0, 0, 0, 0],
    ),
    ((17, -1), false, r"\x00ff", &[0, 0xff]),
    ((25, -1), false, "é", "é".as_bytes()),
    ((3802, -1), false, "{}", b"\x01{}"),
    (
        (2950, -1),
        false,
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        &[7; 16],
    ),
    ((25, -1), true, r#"{a,NULL,"b\"c"}"#, br#"{a,NULL,"b\"c"}"#),
    ((23, -1), true, "{1,-2}", b"{1,-2}"),
];

/// It has a column for each sample. The first is its key.
fn table() -> Table {
    let column = |(number, (kind, is_array, ..)): (i16, Sample)| {
        let scalar = Scalar::of(kind.0, kind.1);
        let data_type = if is_array {
            DataType::new_list(scalar.data_type(), true)
        } else {
            scalar.data_type()
        };
        SourceColumn {
            number,
            name: format!("c{number}"),
            kind,
            scalar,
            is_array,
            data_type,
            fills_old_rows: false,
            altered: 0,
        }
    };
    Table {
        oid: OID,
        name: "public.t".to_owned(),
        is_partitioned: false,
        columns: (0..).zip(SAMPLES).map(column).collect(),
        generated: Vec::new(),
        key: vec![0],
        files: 0,
        parts: Vec::new(),
    }
}

fn no_rows() -> (Arc<Table>, Rows) {
    let table = Arc::new(table());
    let columns = [
        table.schema().columns().fields().to_vec(),
        Rows::metadata().to_vec(),
    ]
    .concat();
    let rows = Rows::new(&table, &Arc::new(Schema::new(columns)), 100);
    (table, rows)
}

/// The count of the columns, and a part for each.
fn each_column(part: impl Fn(usize, Sample) -> Vec<u8>) -> Vec<u8> {
    let parts = SAMPLES
        .into_iter()
        .enumerate()
        .flat_map(|(number, sample)| part(number, sample));
    (SAMPLES.len() as u16)
        .to_be_bytes()
        .into_iter()
        .chain(parts)
        .collect()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Runs `read` on the `sound` messages, which it must take, and then with one of them garbled for each seed.
fn fuzz(sound: &[Vec<u8>], read: impl Fn(&[Vec<u8>]) -> Option<()>) {
    assert!(read(sound).is_some());
    let asked = std::env::var("LAKEHEAD_FUZZ_ROUNDS").map_or(0, |text| text.parse().unwrap());
    let is_refused = |&seed: &u64| {
        let (mut rng, mut messages) = (Rng::with_seed(seed), sound.to_vec());
        let bytes = &mut messages[rng.usize(..sound.len())];
        let at = rng.usize(..bytes.len());
        match rng.u8(..6) {
            0 => bytes.truncate(at),
            1 => bytes[at] = rng.u8(..),
            2 => bytes[at] = *rng.choice(b"\0\xff\x7f\x80-.{}\",\\9").unwrap(),
            _ => bytes[at] ^= 1 << rng.u8(..8),
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(&messages)));
        outcome
            .unwrap_or_else(|_| panic!("seed {seed} fails"))
            .is_none()
    };
    assert_ne!((0..asked.max(3_000)).filter(is_refused).count(), 0);
}

#[test]
fn garbled_change_gives_rows_or_a_refusal() {
    let message = |parts: &[&[u8]]| [&[b'w'][..], &[0; 24], &parts.concat()].concat();
    let columns = each_column(|number, ((oid, modifier), ..)| {
        [
            &[u8::from(number == 0)][..],
            format!("c{number}\0").as_bytes(),
            &oid.to_be_bytes(),
            &modifier.to_be_bytes(),
        ]
        .concat()
    });
    let (oid, row) = (
        OID.to_be_bytes(),
        each_column(|_, (.., text, _)| [b"t".to_vec(), sized(text.as_bytes())].concat()),
    );
    let sound = [
        message(&[b"R", &oid, b"public\0t\0d", &columns]),
        message(&[b"I", &oid, b"N", &row]),
        message(&[b"U", &oid, b"O", &row, b"N", &row]),
        message(&[b"D", &oid, b"K", &row]),
        message(&[b"T", &[0, 0, 0, 1, 0], &oid]),
        message(&[b"C", &[0; 25]]),
        [&[b'k'][..], &[0; 17]].concat(),
    ];
    fuzz(&sound, |messages| {
        let (table, mut rows) = no_rows();
        let mut decoder = Decoder::new(&table);
        for message in messages {
            decoder.take(message, &mut rows)?;
        }
        (rows.finish().ok()?.num_rows() == 4).then_some(())
    });
}

#[test]
fn garbled_row_of_a_copy_gives_rows_or_a_refusal() {
    fuzz(
        &[each_column(|_, (.., binary)| sized(binary))],
        |messages| {
            let (_, mut rows) = no_rows();
            rows.push_copied(&messages[0])?;
            (!rows.is_last_bad() & rows.finish().is_ok()).then_some(())
        },
    );
}

#[test]
fn garbled_answer_gives_rows_or_a_refusal() {
    let message =
        |tag: u8, body: &[u8]| [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let row = each_column(|_, (.., text, _)| sized(text.as_bytes()));
    let sound = [
        message(b'N', b"SNOTICE\0C00000\0Mhello\0\0"),
        message(b'D', &row),
        message(b'Z', b"I"),
    ];
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    fuzz(&sound, |messages| {
        let socket = tokio::io::join(std::io::Cursor::new(messages.concat()), tokio::io::sink());
        let mut connection = Connection::new(Box::new(socket), "the server".to_owned());
        runtime
            .block_on(connection.query_one("SELECT"))
            .ok()?
            .parse::<i64>(0)
            .ok()
            .map(drop)
    });
}
