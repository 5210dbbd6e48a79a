//! Avro's container files, as manifests use them. A field is found by its id, and decoded only if it is asked for.

mod write;

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use lakehead_connector::Result;
use lakehead_formats::varint;
use serde_json::Value as Json;

pub(crate) use self::write::{Output, container, field, optional};
use crate::error::{unreadable, unsupported};

const MAGIC: &[u8] = b"Obj\x01";
/// The note in which Lakehead's own files have the CRC-32 of their schema and their blocks. The format has no checksum.
const CHECKSUM: &str = "lakehead.crc32";
const SYNC_BYTES: usize = 16;
/// Writers make blocks of well under a megabyte.
const MAX_BLOCK_BYTES: usize = 1 << 30;

/// As much of a type as it takes to decode a value.
#[derive(Clone)]
enum Type {
    Null,
    Boolean,
    /// An `int`, a `long` or an `enum`.
    Integer,
    Float,
    Double,
    /// `bytes` or a `string`.
    Bytes,
    Fixed(usize),
    /// A map is an array of pairs.
    Array(Arc<Type>),
    Union(Arc<[Type]>),
    /// Each field's id, and its type.
    Record(Arc<[(Option<i64>, Type)]>),
}

impl Type {
    /// `named` are the types that the schema has defined so far.
    fn parse<'a>(json: &'a Json, named: &mut HashMap<&'a str, Self>) -> Option<Self> {
        if let Json::Array(choices) = json {
            let choices = choices.iter().map(|choice| Self::parse(choice, named));
            return choices.collect::<Option<_>>().map(Self::Union);
        }
        let plain = |name: &'a str| name.rsplit('.').next();
        let parsed = match json.as_str().or(json["type"].as_str())? {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "int" | "long" | "enum" => Self::Integer,
            "float" => Self::Float,
            "double" => Self::Double,
            "bytes" | "string" => Self::Bytes,
            "fixed" => Self::Fixed(json["size"].as_u64()?.try_into().ok()?),
            "array" => Self::Array(Self::parse(&json["items"], named)?.into()),
            "map" => Self::map_of(Self::parse(&json["values"], named)?),
            "record" => {
                let field = |field: &'a Json| {
                    Some((
                        field["field-id"].as_i64(),
                        Self::parse(&field["type"], named)?,
                    ))
                };
                Self::Record(
                    json["fields"]
                        .as_array()?
                        .iter()
                        .map(field)
                        .collect::<Option<_>>()?,
                )
            }
            name => named.get(plain(name)?)?.clone(),
        };
        named.extend(
            json["name"]
                .as_str()
                .and_then(plain)
                .map(|name| (name, parsed.clone())),
        );
        Some(parsed)
    }

    fn map_of(values: Self) -> Self {
        Self::Array(Self::Record([(None, Self::Bytes), (None, values)].into()).into())
    }

    /// Splits one value off `input`. `None` is that the bytes end, or make no sense.
    fn take<'a>(&'a self, input: &mut &'a [u8]) -> Option<Datum<'a>> {
        let start = *input;
        let bytes = match self {
            Self::Null => &[],
            Self::Boolean => input.split_off(..1)?,
            Self::Float => input.split_off(..4)?,
            Self::Double => input.split_off(..8)?,
            Self::Fixed(size) => input.split_off(..*size)?,
            Self::Bytes => sized(input)?,
            Self::Union(choices) => return choices.get(length(input)?)?.take(input),
            Self::Integer => varint::signed(input).map(|_| start)?,
            Self::Array(item) => {
                while let count @ 1.. = block_count(input)? {
                    (0..count).try_for_each(|_| item.take(input).map(drop))?;
                }
                start
            }
            Self::Record(fields) => {
                fields
                    .iter()
                    .try_for_each(|(_, field)| field.take(input).map(drop))?;
                start
            }
        };
        Some(Datum { kind: self, bytes })
    }
}

fn length(input: &mut &[u8]) -> Option<usize> {
    varint::signed(input)?.try_into().ok()
}

fn sized<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = length(input)?;
    input.split_off(..length)
}

/// How many items the next block of an array has. After a negative count stands the block's size.
fn block_count(input: &mut &[u8]) -> Option<u64> {
    let count = varint::signed(input)?;
    if count < 0 {
        varint::signed(input)?;
    }
    Some(count.unsigned_abs()).filter(|&count| count <= input.len() as u64)
}

/// A value whose bytes are known to be sound. Each accessor gives `None` for another type, and so for null.
#[derive(Clone, Copy)]
pub(crate) struct Datum<'a> {
    kind: &'a Type,
    bytes: &'a [u8],
}

impl<'a> Datum<'a> {
    pub(crate) const NULL: Self = Self {
        kind: &Type::Null,
        bytes: &[],
    };

    pub(crate) fn is_null(self) -> bool {
        matches!(self.kind, Type::Null)
    }

    pub(crate) fn boolean(self) -> Option<bool> {
        matches!(self.kind, Type::Boolean).then(|| self.bytes != [0])
    }

    pub(crate) fn integer<T: TryFrom<i64>>(mut self) -> Option<T> {
        matches!(self.kind, Type::Integer)
            .then(|| varint::signed(&mut self.bytes)?.try_into().ok())?
    }

    /// The bytes of anything that is neither an integer nor nested.
    pub(crate) fn bytes(self) -> Option<&'a [u8]> {
        use Type::*;
        matches!(self.kind, Boolean | Float | Double | Bytes | Fixed(_)).then_some(self.bytes)
    }

    pub(crate) fn text(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub(crate) fn items(mut self) -> impl Iterator<Item = Self> {
        let mut left = 0;
        std::iter::from_fn(move || {
            let Type::Array(item) = self.kind else {
                return None;
            };
            if left == 0 {
                left = block_count(&mut self.bytes)?;
            }
            left = left.checked_sub(1)?;
            item.take(&mut self.bytes)
        })
        .fuse()
    }

    /// A record's fields in order, with their ids.
    pub(crate) fn fields(mut self) -> impl Iterator<Item = (Option<i64>, Self)> {
        let fields = match self.kind {
            Type::Record(fields) => &fields[..],
            _ => &[],
        };
        fields
            .iter()
            .map_while(move |(id, field)| Some((*id, field.take(&mut self.bytes)?)))
    }

    /// The fields of a record that have these ids. One that it lacks is null.
    pub(crate) fn get<const N: usize>(self, ids: [i64; N]) -> [Self; N] {
        let mut found = [Self::NULL; N];
        for (id, field) in self.fields() {
            if let Some(place) = ids.iter().position(|&wanted| Some(wanted) == id) {
                found[place] = field;
            }
        }
        found
    }

    /// The keys and values of a map.
    pub(crate) fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        self.items().filter_map(|pair| {
            let mut parts = pair.fields();
            Some((parts.next()?.1, parts.next()?.1))
        })
    }
}

fn checksum(schema: &str, blocks: &[u8]) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(schema.as_bytes());
    hasher.update(blocks);
    format!("{:08x}", hasher.finalize())
}

/// A whole file.
pub(crate) struct Container<'a> {
    notes: HashMap<String, Vec<u8>>,
    record: Type,
    sync: &'a [u8],
    blocks: &'a [u8],
}

impl<'a> Container<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self> {
        let open = || {
            let (header, mut rest) = (Type::map_of(Type::Bytes), bytes.strip_prefix(MAGIC)?);
            let notes = header.take(&mut rest)?.pairs();
            let notes: HashMap<_, _> = notes
                .map(|(name, value)| Some((name.text()?.to_owned(), value.bytes()?.to_vec())))
                .collect::<Option<_>>()?;
            let schema = serde_json::from_slice(notes.get("avro.schema")?).ok()?;
            let (sync, blocks) = bytes[bytes.len() - rest.len()..].split_at_checked(SYNC_BYTES)?;
            Some(Self {
                record: Type::parse(&schema, &mut HashMap::new())?,
                notes,
                sync,
                blocks,
            })
        };
        let file = open().ok_or_else(|| unreadable("it has no sound header of Avro"))?;
        match file.note(CHECKSUM) {
            Some(noted)
                if noted != checksum(file.note("avro.schema").unwrap_or_default(), file.blocks) =>
            {
                Err(unreadable("it is cut short, or fails its checksum"))
            }
            _ => Ok(file),
        }
    }

    /// What its header says under this name.
    pub(crate) fn note(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.notes.get(name)?).ok()
    }

    /// Gives `each` every record in turn.
    pub(crate) fn read(&self, mut each: impl FnMut(Datum<'_>) -> Result<()>) -> Result<()> {
        let (mut rest, broken) = (self.blocks, || {
            unreadable("a block is cut short, or damaged")
        });
        while !rest.is_empty() {
            let (count, stored) = length(&mut rest).zip(sized(&mut rest)).ok_or_else(broken)?;
            rest = rest.strip_prefix(self.sync).ok_or_else(broken)?;
            let block = self
                .decompress(stored)?
                .filter(|block| count <= block.len())
                .ok_or_else(broken)?;
            let mut records = &block[..];
            for _ in 0..count {
                each(self.record.take(&mut records).ok_or_else(broken)?)?;
            }
            if !records.is_empty() {
                return Err(broken());
            }
        }
        Ok(())
    }

    /// `None` is a block that is damaged.
    fn decompress(&self, stored: &[u8]) -> Result<Option<Vec<u8>>> {
        fn all(decoder: impl Read) -> Option<Vec<u8>> {
            let mut plain = Vec::new();
            decoder
                .take(MAX_BLOCK_BYTES as u64)
                .read_to_end(&mut plain)
                .ok()
                .map(|_| plain)
        }
        let snappy = || {
            let (data, checksum) = stored.split_last_chunk()?;
            snap::raw::decompress_len(data)
                .ok()
                .filter(|&length| length <= MAX_BLOCK_BYTES)?;
            let plain = snap::raw::Decoder::new().decompress_vec(data).ok()?;
            (crc32fast::hash(&plain).to_be_bytes() == *checksum).then_some(plain)
        };
        Ok(match self.note("avro.codec").unwrap_or("null") {
            "null" => Some(stored.to_vec()),
            "deflate" => all(flate2::bufread::DeflateDecoder::new(stored)),
            "zstandard" => zstd::Decoder::with_buffer(stored).ok().and_then(all),
            "snappy" => snappy(),
            other => return Err(unsupported(format_args!("it is compressed with {other}"))),
        })
    }
}
