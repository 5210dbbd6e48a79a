//! A Parquet file's columns as its writer declared them, for files that are to stand in its place.

use arrow::datatypes::Fields;
use lakehead_connector::{Error, Result};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type};

use super::footer::Footer;
use crate::guard::unreadable;
use crate::input::Input;

/// It fails if a column has a type that Lakehead reads as another, and does not write.
pub(crate) async fn written_columns(input: &Input) -> Result<Fields> {
    let footer = Footer::load(input).await?;
    let file = footer.arrow.metadata().file_metadata();
    // Spark has no nanoseconds to put in an INT96.
    let is_sparks = file
        .key_value_metadata()
        .into_iter()
        .flatten()
        .any(|pair| pair.key.starts_with("org.apache.spark."));
    for leaf in file.schema_descr().columns() {
        let name = match (
            leaf.physical_type(),
            leaf.converted_type(),
            leaf.logical_type_ref(),
        ) {
            (Type::INT96, ..) if !is_sparks => "INT96",
            (_, ConvertedType::JSON, _) | (.., Some(LogicalType::Json)) => "JSON",
            (.., Some(LogicalType::Uuid)) => "UUID",
            _ => continue,
        };
        return Err(Error::unsupported(format!("its column {} is {name}, which Lakehead does not write, so the file would not keep it.", leaf.path().string()))
            .with_hint("Nothing was changed. Copy the table first, and change the copy."));
    }
    let schema = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata());
    Ok(schema.map_err(unreadable)?.fields)
}
