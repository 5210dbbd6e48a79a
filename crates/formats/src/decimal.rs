//! Decimals of any size, as Avro, Protobuf and Kafka Connect carry them.

use lakehead_connector::{Error, Result};

/// A scale or a number of bytes past this is a mistake.
const LIMIT: usize = 16 << 10;

/// The text of a decimal with `scale` places, whose digits are the two's complement `bytes`, highest first.
pub fn decimal_text(bytes: &[u8], scale: i32) -> Result<String> {
    let places = scale.unsigned_abs() as usize;
    if bytes.len().max(places) > LIMIT {
        return Err(Error::invalid(format!(
            "a decimal has a length or a scale of over {LIMIT}"
        )));
    }
    let number = num_bigint::BigInt::from_signed_bytes_be(bytes).to_string();
    let (sign, digits) = number.split_at(usize::from(number.starts_with('-')));
    if scale <= 0 {
        return Ok(format!(
            "{number}{}",
            "0".repeat(if digits == "0" { 0 } else { places })
        ));
    }
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Ok(format!("{sign}{whole}.{fraction}"))
}
