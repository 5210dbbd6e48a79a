//! How Hive says what format a table has.

use lakehead_connector::{Error, Options, Result};

/// The format that `stored_as` and a SerDe name. The options that they and the `properties` of the table
/// and the SerDe imply are added to `options`. Properties that mean nothing to a reader are dropped.
pub fn hive_format(
    stored_as: Option<&str>,
    serde: Option<&str>,
    properties: &Options,
    options: &mut Options,
) -> Result<Option<String>> {
    let property = |name| properties.get(name);
    if property("transactional").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err(Error::unsupported(
            "a transactional table is Hive ACID, which Lakehead does not read",
        ));
    }
    let unsupported = ["escape.delim", "skip.footer.line.count"]
        .into_iter()
        .find(|name| property(name).is_some_and(|value| value != "0"));
    if let Some(name) = unsupported.or(property("line.delim")
        .filter(|delimiter| !["\\n", "\n"].contains(delimiter))
        .map(|_| "line.delim"))
    {
        return Err(Error::unsupported(format!(
            "text with Hive's {name} is not supported. Rewrite it as CSV."
        )));
    }
    if let Some((name, _)) = properties
        .iter()
        .find(|(name, _)| name.starts_with("mapping."))
    {
        return Err(Error::unsupported(format!(
            "the property {name} is not supported. Declare the column by its name in the files."
        )));
    }
    // Hive names a format by a word, or by the Java classes that read it.
    let stored_as = stored_as.map(str::to_lowercase);
    let is_text = stored_as
        .as_ref()
        .is_none_or(|format| format == "textfile" || format.ends_with(".textinputformat"));
    let class = match (is_text, serde) {
        (true, Some(serde)) => serde.to_lowercase(),
        (true, None) if stored_as.is_some() => "lazysimpleserde".to_owned(),
        _ => stored_as
            .clone()
            .filter(|format| format.contains('.'))
            .unwrap_or_default(),
    };
    let class = class.rsplit('.').next().unwrap_or_default();
    // A number is a byte's code.
    let delimiter = property("field.delim")
        .or(property("serialization.format"))
        .unwrap_or("1");
    let delimiter = delimiter.parse().map_or_else(
        |_| delimiter.to_owned(),
        |code: u8| char::from(code).to_string(),
    );
    let implied = match class {
        "" => return Ok(stored_as),
        "lazysimpleserde" => [
            ("delimiter", delimiter.as_str()),
            ("quote", ""),
            (
                "null",
                property("serialization.null.format").unwrap_or("\\N"),
            ),
        ]
        .to_vec(),
        "opencsvserde" => [
            ("delimiter", property("separatorChar").unwrap_or(",")),
            ("quote", property("quoteChar").unwrap_or("\"")),
        ]
        .into_iter()
        .chain(property("escapeChar").map(|escape| ("escape", escape)))
        .collect(),
        _ => {
            return Ok(["parquet", "orc", "json"]
                .into_iter()
                .find(|format| class.contains(format))
                .or(Some(class))
                .map(str::to_owned));
        }
    };
    let layout = [
        ("header", "false"),
        ("decimal", "."),
        (
            "skip_rows",
            property("skip.header.line.count").unwrap_or("0"),
        ),
    ];
    for (name, value) in implied.into_iter().chain(layout) {
        if options.get(name).is_none() {
            options.set(name, value);
        }
    }
    Ok(Some("csv".to_owned()))
}
