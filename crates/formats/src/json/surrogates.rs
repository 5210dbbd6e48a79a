//! Half of a surrogate pair, which is what remains of an emoji when JavaScript or Java cuts a text
//! short. JSON allows it and UTF-8 cannot hold it, so it becomes the replacement character.

use std::borrow::Cow;

use memchr::memmem;

const REPLACEMENT: &[u8; 6] = br"\ufffd";

/// `text` starts outside any string. A half whose other half may be cut off by its end stays.
pub(super) fn replace_halves(text: &mut [u8]) {
    for at in halves(text) {
        text[at..][..REPLACEMENT.len()].copy_from_slice(REPLACEMENT);
    }
}

pub(super) fn without_halves(text: &[u8]) -> Cow<'_, [u8]> {
    let mut text = Cow::Borrowed(text);
    if !halves(&text).is_empty() {
        replace_halves(text.to_mut());
    }
    text
}

fn halves(text: &[u8]) -> Vec<usize> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let is_escaped = |at: usize| {
        text[..at]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
            % 2
            == 1
    };
    let (mut halves, mut paired) = (Vec::new(), None);
    if memchr::memchr(b'\\', text).is_none() {
        return halves;
    }
    for at in memmem::find_iter(text, br"\u") {
        let Some(own @ 0xd800..0xe000) = unit(at).filter(|_| paired != Some(at) && !is_escaped(at))
        else {
            continue;
        };
        let rest = &text[at + 6..];
        let is_cut = rest.len() < 6 && !rest.contains(&b'"');
        match own < 0xdc00 && (is_cut || matches!(unit(at + 6), Some(0xdc00..0xe000))) {
            true => paired = Some(at + 6),
            false => halves.push(at),
        }
    }
    halves
}
