//! The engine's messages in the words of SQL, with a hint for each usual mistake.

use std::str::FromStr;

use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use lakehead_connector::type_name;

/// One stray word in a CSV file makes its column text.
pub(crate) const TEXT_HINT: &str = "If text should be a number, use try_cast(x AS DOUBLE), or the file's options null and decimal.";

/// What the engine puts before a message each time that it wraps one in another.
const LAYERS: [&str; 9] = [
    "Arrow error: ",
    "Cast error: ",
    "Compute error: ",
    "Error during planning: ",
    "Execution error: ",
    "Internal error: ",
    "Invalid argument error: ",
    "Parser error: ",
    "Schema error: ",
];

/// Messages that go on to dump a value or a tree, by how they start.
const REWORDED: [(&str, &str); 7] = [
    (
        "Multiple recursive references",
        "a recursive table can be read once in its own definition, and a subquery there can use its columns only with =",
    ),
    (
        "Conflicting ordering requirements",
        "two orders within the aggregates of one SELECT. Put one in a subquery.",
    ),
    (
        "Plan: [",
        "this query cannot be run as it is written (a sort is missing). Please report it.",
    ),
    (
        "Aggregate function calls cannot be nested",
        "an aggregate cannot be within another. Put the inner one in a subquery.",
    ),
    (
        "Invalid window frame: start bound (",
        "a window's frame ends before it starts. Swap its bounds.",
    ),
    (
        "Physical plan does not support logical expression WindowFunction",
        "a window function may stand only in SELECT, QUALIFY and ORDER BY",
    ),
    (
        "invalid digit found in string",
        "a position in ORDER BY or GROUP BY must be a whole number from 1",
    ),
];

pub(super) fn of_arrow(error: &ArrowError) -> String {
    match error {
        ArrowError::DivideByZero => "division by zero".to_owned(),
        ArrowError::ArithmeticOverflow(what) => format!("overflow: {}", plain(what)),
        other => with_hint(&other.to_string()),
    }
}

/// Something that the engine did not expect. Its own words end where it starts to dump its state.
pub(super) fn of_fault(message: &str) -> String {
    let message = plain(message);
    let cause = message.split(['{', '\n']).next().unwrap_or_default().trim();
    format!(
        "this query cannot be run as it is written ({cause:.160}). Write that part another way, and please report it."
    )
}

/// Adds the hint for a usual mistake, or a habit from another dialect or from the shell.
pub(super) fn with_hint(message: &str) -> String {
    if let Some((_, call)) = message.split_once("the given name and argument types '") {
        let (call, rest) = call.split_once("'. ").unwrap_or((call, ""));
        let forms: Vec<_> = rest
            .lines()
            .skip(2)
            .map(str::trim)
            .filter(|form| !form.contains("UserDefined") && !form.contains("Numeric("))
            .collect();
        let forms = match forms.is_empty() {
            true => String::new(),
            false => format!(" There is: {}.", plain(&forms.join(", "))),
        };
        let hint = if call.contains("Utf8") { TEXT_HINT } else { "" };
        return format!("there is no {}.{forms} {hint}", plain(call))
            .trim_end()
            .to_owned();
    }
    let message = plain(message);
    if let Some((_, instead)) = REWORDED
        .iter()
        .find(|(start, _)| message.starts_with(start))
    {
        (*instead).to_owned()
    } else if let Some((_, rest)) = message
        .split_once("column \"")
        .filter(|_| message.contains("must appear in the GROUP BY"))
    {
        let column = rest.split('"').next().unwrap_or_default();
        format!("{column} must be in GROUP BY, or within an aggregate")
    } else if let Some((_, call)) = message.split_once("Array overflow on ") {
        format!("overflow: {call} does not fit its type. Cast it to a wider one.")
    } else if message.starts_with("table function '") && message.contains("' not found") {
        format!(
            "{message}. SHOW FUNCTIONS lists those that there are. Files need none: write their path, as in FROM 'sales/'."
        )
    } else if message.starts_with("Schema contains")
        || message.starts_with("Projections require unique")
    {
        let column = message
            .rsplit(' ')
            .find(|word| word.contains('.'))
            .filter(|_| message.starts_with("Schema"));
        format!(
            "two columns have one name{}. Rename one with AS.",
            column.map(|name| format!(", {name}")).unwrap_or_default()
        )
    } else {
        message
    }
}

/// Without the engine's layers, and with SQL's names for types and literals. Quoted text stays.
pub(super) fn plain(message: &str) -> String {
    if let Some((_, dump)) = message.split_once("Regular expression did not compile")
        && let Some((_, cause)) = dump.rsplit_once("\nerror: ")
    {
        let (pattern, cause) = (dump.lines().nth(3), cause.lines().next());
        let [pattern, cause] = [pattern, cause].map(|part| part.unwrap_or_default().trim());
        return format!("'{pattern:.60}' is no regular expression: {cause}");
    }
    let message = LAYERS.iter().fold(message.to_owned(), |message, layer| {
        message.replace(layer, "")
    });
    let (mut plain, mut rest, mut is_quoted) = (String::new(), message.as_str(), false);
    while let Some(first) = rest.chars().next() {
        let word_end = rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let word = &rest[..word_end.unwrap_or(rest.len()).max(first.len_utf8())];
        let starts_quote = !plain.ends_with(char::is_alphanumeric);
        is_quoted = if first == '\'' {
            !is_quoted && starts_quote
        } else {
            is_quoted
        };
        let (length, text) = in_sql(word, rest)
            .filter(|_| !is_quoted)
            .unwrap_or((word.len(), word.to_owned()));
        plain += &text;
        rest = &rest[length..];
    }
    plain
}

/// The type or the literal that `text` starts with, whose first `word` is given, and its length.
fn in_sql(word: &str, text: &str) -> Option<(usize, String)> {
    let brackets = bracketed(&text[word.len()..]);
    let whole = &text[..word.len() + brackets.len()];
    let name = |text: &str| {
        DataType::from_str(text)
            .ok()
            .map(|data_type| type_name(&data_type))
    };
    match word {
        _ if !word.starts_with(char::is_uppercase) => None,
        _ if let Some(name) = name(whole) => Some((whole.len(), name)),
        // As in `Int64(1)`.
        _ if name(word).is_some() => Some((
            whole.len(),
            brackets.trim_matches(['(', ')']).replace('"', "'"),
        )),
        "String" => Some((word.len(), "VARCHAR".to_owned())),
        _ => None,
    }
}

/// The brackets that `text` starts with, and what they hold.
fn bracketed(text: &str) -> &str {
    let mut depth = 0;
    let end = text.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth <= 0
    });
    end.filter(|_| text.starts_with('('))
        .map_or("", |end| &text[..=end])
}
