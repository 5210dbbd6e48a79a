//! The parts of a JSON value, each as the text that it has there.

use bytes::Bytes;
use jiter::Jiter;

/// An object's members, or `None` if `text` is anything else.
pub(crate) fn members(text: &Bytes) -> Option<Vec<(String, Bytes)>> {
    let (mut parser, mut members) = (Jiter::new(text).with_allow_inf_nan(), Vec::new());
    let mut next = parser.next_object().ok()?.map(str::to_owned);
    while let Some(name) = next {
        members.push((name, value(&mut parser, text)?));
        next = parser.next_key().ok()?.map(str::to_owned);
    }
    parser.finish().ok().map(|()| members)
}

/// An array's elements.
pub(crate) fn elements(text: &Bytes) -> Option<Vec<Bytes>> {
    let (mut parser, mut elements) = (Jiter::new(text).with_allow_inf_nan(), Vec::new());
    let mut next = parser.next_array().ok()?;
    while next.is_some() {
        elements.push(value(&mut parser, text)?);
        next = parser.array_step().ok()?;
    }
    Some(elements)
}

fn value(parser: &mut Jiter<'_>, text: &Bytes) -> Option<Bytes> {
    parser.peek().ok()?;
    let start = parser.current_index();
    parser.next_skip().ok()?;
    Some(text.slice(start..parser.current_index()))
}

/// The member of this name, unless it is missing or null.
pub(crate) fn member<'a>(members: &'a [(String, Bytes)], name: &str) -> Option<&'a Bytes> {
    members
        .iter()
        .find(|(own, value)| own == name && value != "null")
        .map(|(_, value)| value)
}
