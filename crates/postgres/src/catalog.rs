//! What the server's catalog says of the table.

use arrow::datatypes::{DataType, Field, Fields};
use lakehead_connector::{Error, Result, TableSchema, find_field};
use postgres_protocol::escape::escape_literal;
use twox_hash::XxHash64;

use crate::connection::{Answer, Connection};
use crate::error::NO_RIGHT;
use crate::login::{quoted, role};
use crate::scalar::Scalar;
use crate::settings::Settings;

const TABLE: &str = "
    SELECT c.oid, format('%I.%I', nspname, relname), relkind, relpersistence, relreplident,
        has_table_privilege(c.oid, 'SELECT'), row_security_active(c.oid), indkey, indimmediate, indisreplident,
        (SELECT string_agg(relfilenode::text, ' ' ORDER BY oid) FROM pg_class WHERE oid = c.oid OR oid IN (SELECT relid FROM pg_partition_tree(c.oid))),
        indnkeyatts
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace LEFT JOIN pg_index ON indrelid = c.oid AND indisprimary
    WHERE c.oid = to_regclass($1)";

/// Each column, with the type that is left once domains and one array are taken off its own.
const COLUMNS: &str = "
    WITH RECURSIVE plain (number, depth, oid, modifier, is_array) AS (
        SELECT attnum, 0, atttypid, atttypmod, false FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT number, depth + 1, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(modifier, typtypmod), is_array OR typtype <> 'd'
        FROM plain JOIN pg_type t ON t.oid = plain.oid
        WHERE typtype = 'd' OR NOT is_array AND t.oid = (SELECT typarray FROM pg_type WHERE oid = t.typelem AND typdelim = ','))
    SELECT DISTINCT ON (number) number, attname, atttypid, atttypmod, oid, modifier, is_array, attgenerated <> '', EXISTS (SELECT FROM pg_attribute o WHERE o.attname = a.attname AND o.atthasmissing
                AND (o.attrelid = $1 OR o.attrelid IN (SELECT relid FROM pg_partition_tree($1)))),
        a.xmin
    FROM plain JOIN pg_attribute a ON attrelid = $1 AND attnum = number ORDER BY number, depth DESC";

/// What its rows depend on, though the log has no word of it: its partitions, and the labels of its enums. A partition
/// that was attached later than it was made may have come with rows.
const PARTS: &str = "
    SELECT c.oid, relfilenode::text, NOT i.xmin = t.xmin
    FROM pg_partition_tree($1) JOIN pg_class c ON c.oid = relid JOIN pg_inherits i ON inhrelid = relid JOIN pg_type t ON t.oid = reltype
    WHERE level > 0
    UNION ALL SELECT oid, enumlabel::text, false FROM pg_enum WHERE enumtypid IN ($2)
    ORDER BY 1, 2";

#[derive(Clone, PartialEq)]
pub(crate) struct Part {
    pub(crate) oid: u32,
    pub(crate) state: String,
    pub(crate) may_bring_rows: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Table {
    pub(crate) oid: u32,
    /// With its schema, and in quotes where SQL needs them.
    pub(crate) name: String,
    pub(crate) is_partitioned: bool,
    /// Those that the log has. It leaves out the `generated` ones.
    pub(crate) columns: Vec<SourceColumn>,
    pub(crate) generated: Vec<String>,
    /// The positions of the primary key's.
    pub(crate) key: Vec<usize>,
    /// Changes whenever the server writes the table anew.
    pub(crate) files: u64,
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct SourceColumn {
    pub(crate) number: i16,
    pub(crate) name: String,
    /// The oid of its type, and that type's modifier.
    pub(crate) kind: (u32, i32),
    pub(crate) scalar: Scalar,
    pub(crate) is_array: bool,
    /// The type that it lands in.
    pub(crate) data_type: DataType,
    /// Whether the rows that were there when it was added got a value.
    pub(crate) fills_old_rows: bool,
    /// The transaction that last altered it.
    pub(crate) altered: u32,
}

impl SourceColumn {
    fn new(row: &Answer, declared: &Fields) -> Result<Self> {
        let (name, mut scalar, mut is_array) = (
            row.text(1),
            Scalar::of(row.parse(4)?, row.parse(5)?),
            row.is_true(6),
        );
        let declared = find_field(declared, name).map(|(_, column)| column.data_type().clone());
        // Text keeps every value, as the server spells it.
        match &declared {
            Some(text) if text.is_string() => (scalar, is_array) = (Scalar::Spelled, false),
            Some(DataType::List(element)) if element.data_type().is_string() => {
                scalar = Scalar::Spelled
            }
            _ => {}
        }
        let data_type = match declared.unwrap_or_else(|| {
            if is_array {
                DataType::new_list(scalar.data_type(), true)
            } else {
                scalar.data_type()
            }
        }) {
            DataType::Utf8 => DataType::Utf8View,
            other => other,
        };
        Ok(Self {
            number: row.parse(0)?,
            name: name.to_owned(),
            kind: (row.parse(2)?, row.parse(3)?),
            scalar,
            is_array,
            data_type,
            fills_old_rows: row.is_true(8),
            altered: row.parse(9)?,
        })
    }
}

impl Table {
    /// Refuses one that cannot be followed, with the statement that would let it.
    pub(crate) async fn describe(
        connection: &mut Connection,
        settings: &Settings,
        declared: &Fields,
    ) -> Result<Self> {
        let (given, role) = (&settings.table, role(settings));
        let found = connection
            .query(&TABLE.replace("$1", &escape_literal(given)))
            .await;
        let schema = given
            .rsplit_once('.')
            .map_or("public", |(schema, _)| schema);
        let found = found.map_err(|failure| {
            failure.hinting(
                NO_RIGHT,
                format!("Run: GRANT USAGE ON SCHEMA {schema} TO {role};"),
            )
        })?;
        let Some(table) = found.first() else {
            return Err(Error::not_found(format!(
                "the database {} of {} has no table {given}.",
                settings.database,
                settings.title()
            ))
            .with_hint(
                "Name it as SQL does, with its schema, and with capitals in double quotes.",
            ));
        };
        let name = table.text(1);
        let refusal = match (table.text(2), table.text(3), table.text(4)) {
            (kind, ..) if kind != "r" && kind != "p" => Some((
                "is no table, so it has no log",
                "Follow the tables that it reads.".to_owned(),
            )),
            (_, "u" | "t", _) => Some((
                "is not logged",
                format!("Run: ALTER TABLE {name} SET LOGGED;"),
            )),
            _ if table.text(7).is_empty() => Some((
                "has no primary key",
                format!("Run: ALTER TABLE {name} ADD PRIMARY KEY (…);"),
            )),
            _ if !table.is_true(8) => Some((
                "has a primary key that is deferrable, so two rows may share it",
                "Add it again as NOT DEFERRABLE.".to_owned(),
            )),
            (.., identity) if identity == "n" || identity == "i" && !table.is_true(9) => Some((
                "does not log its primary key",
                format!("Run: ALTER TABLE {name} REPLICA IDENTITY DEFAULT;"),
            )),
            _ if !table.is_true(5) => Some((
                "may not be read by this user",
                format!("Run: GRANT SELECT ON {name} TO {role};"),
            )),
            _ if table.is_true(6) => Some((
                "has policies that hide rows from this user",
                format!("Run: ALTER ROLE {role} BYPASSRLS;"),
            )),
            _ => None,
        };
        if let Some((problem, fix)) = refusal {
            return Err(Error::invalid(format!("{name} {problem}.")).with_hint(fix));
        }
        let oid: u32 = table.parse(0)?;
        let rows = connection
            .query(&COLUMNS.replace("$1", &format!("{oid}::oid")))
            .await?;
        let (generated, logged): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.is_true(7));
        let columns = logged
            .iter()
            .map(|row| SourceColumn::new(row, declared))
            .collect::<Result<Vec<_>>>()?;
        let position = |number: &str| {
            columns
                .iter()
                .position(|column| column.number.to_string() == number)
        };
        let key = table
            .text(7)
            .split(' ')
            .take(table.parse(11)?)
            .map(position)
            .collect::<Option<_>>();
        let key = key.ok_or_else(|| {
            Error::unsupported(format!(
                "the primary key of {name} has a generated column, which the log leaves out"
            ))
        })?;
        let types = Vec::from_iter(logged.iter().map(|row| row.text(4))).join(", ");
        let parts = connection
            .query(
                &PARTS
                    .replace("$1", &format!("{oid}::oid"))
                    .replace("$2", &types),
            )
            .await?;
        let part = |row: &Answer| {
            Ok(Part {
                oid: row.parse(0)?,
                state: row.text(1).to_owned(),
                may_bring_rows: row.is_true(2),
            })
        };
        Ok(Self {
            parts: parts.iter().map(part).collect::<Result<_>>()?,
            oid,
            name: name.to_owned(),
            is_partitioned: table.text(2) == "p",
            columns,
            generated: generated.iter().map(|row| quoted(row.text(1))).collect(),
            key,
            files: XxHash64::oneshot(0, table.text(10).as_bytes()),
        })
    }

    pub(crate) fn schema(&self) -> TableSchema {
        TableSchema::new(Fields::from_iter(
            self.columns
                .iter()
                .map(|column| Field::new(&column.name, column.data_type.clone(), true)),
        ))
    }
}
