//! Hive's names of types.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, TimeUnit};

const MAX_NESTING: usize = 32;

/// `None` is a type that Lakehead does not read.
pub(super) fn read(text: &str) -> Option<DataType> {
    read_within(text, MAX_NESTING)
}

fn read_within(text: &str, depth: usize) -> Option<DataType> {
    use DataType::*;
    let text = text.trim();
    let (name, arguments) = match text.split_once(['<', '(']) {
        Some((name, rest)) => (name.trim_end(), parts(rest.strip_suffix(['>', ')'])?)),
        None => (text, Vec::new()),
    };
    let field = |name: &str, text: &str| {
        Some(Field::new(
            name,
            read_within(text, depth.checked_sub(1)?)?,
            true,
        ))
    };
    let decimal = |digits: &str, scale: &str| {
        let (digits, scale): (u8, u8) = (digits.trim().parse().ok()?, scale.trim().parse().ok()?);
        ((1..=DECIMAL128_MAX_PRECISION).contains(&digits) && scale <= digits)
            .then_some(Decimal128(digits, scale as i8))
    };
    Some(match (name.to_lowercase().as_str(), &arguments[..]) {
        ("boolean", []) => Boolean,
        ("tinyint", []) => Int8,
        ("smallint", []) => Int16,
        ("int" | "integer", []) => Int32,
        ("bigint" | "long", []) => Int64,
        ("float", []) => Float32,
        ("double" | "double precision", []) => Float64,
        ("decimal", []) => Decimal128(10, 0),
        ("decimal", [digits]) => decimal(digits, "0")?,
        ("decimal", [digits, scale]) => decimal(digits, scale)?,
        ("string" | "varchar" | "char", [] | [_]) => Utf8,
        ("binary", []) => Binary,
        ("date", []) => Date32,
        ("timestamp" | "timestamp_ntz", []) => Timestamp(TimeUnit::Microsecond, None),
        ("timestamp with local time zone", _) => {
            Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        ("void", []) => Null,
        ("array", [element]) => List(field("item", element)?.into()),
        ("map", [key, value]) => Field::new_map(
            "",
            "entries",
            field("key", key)?.with_nullable(false),
            field("value", value)?,
            false,
            true,
        )
        .data_type()
        .clone(),
        ("struct", fields) => {
            let named = |text: &&str| {
                let (name, kind) = text
                    .trim()
                    .strip_prefix('`')
                    .map_or(text.trim().split_once(':'), |rest| rest.split_once("`:"))?;
                field(name.trim(), kind)
            };
            Struct(fields.iter().map(named).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// What commas part, outside brackets and quoted names.
fn parts(text: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_between = |letter| {
        match letter {
            '`' => is_quoted = !is_quoted,
            '<' | '(' if !is_quoted => depth += 1,
            '>' | ')' if !is_quoted => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0 && !is_quoted
    };
    text.split(is_between).collect()
}

/// `None` is a type that Hive lacks.
pub(super) fn spell(data_type: &DataType) -> Option<String> {
    use DataType::*;
    let name = match data_type {
        Boolean => "boolean",
        Int8 => "tinyint",
        Int16 => "smallint",
        Int32 => "int",
        Int64 => "bigint",
        Float32 => "float",
        Float64 => "double",
        Utf8 | LargeUtf8 | Utf8View => "string",
        Binary | LargeBinary | BinaryView => "binary",
        Date32 => "date",
        Timestamp(..) => "timestamp",
        Decimal128(digits, scale @ 0..) => return Some(format!("decimal({digits},{scale})")),
        List(element) => return Some(format!("array<{}>", spell(element.data_type())?)),
        Map(entry, _) if let Struct(parts) = entry.data_type() => {
            return Some(format!(
                "map<{},{}>",
                spell(parts[0].data_type())?,
                spell(parts[1].data_type())?
            ));
        }
        Struct(fields) => {
            let named = |field: &FieldRef| {
                Some(format!(
                    "{}:{}",
                    Some(field.name()).filter(|name| is_plain(name))?,
                    spell(field.data_type())?
                ))
            };
            return Some(format!(
                "struct<{}>",
                fields
                    .iter()
                    .map(named)
                    .collect::<Option<Vec<_>>>()?
                    .join(",")
            ));
        }
        _ => return None,
    };
    Some(name.to_owned())
}

/// Whether a name can stand in a type or in a filter with no quotes.
pub(super) fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_read_back_and_what_is_cut_or_unknown_is_refused() {
        let text = "struct<a:map<string,array<decimal(10,2)>>,B:timestamp>";
        assert_eq!(spell(&read(text).unwrap()).unwrap(), text);
        assert!((0..text.len()).all(|length| {
            read(&text[..length]).is_none_or(|cut| cut == DataType::Struct(Default::default()))
        }));
        assert!(
            matches!(read("STRUCT<`a,b>`: VARCHAR(3)>"), Some(DataType::Struct(fields)) if fields[0].name() == "a,b>")
        );
        let deep = "array<".repeat(1000) + "int" + &">".repeat(1000);
        for text in ["uniontype<int,string>", "decimal(39,0)", "map<int>", &deep] {
            assert_eq!(read(text), None);
        }
    }
}
