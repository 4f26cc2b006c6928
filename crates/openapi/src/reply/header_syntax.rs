//! The syntax that `Link` and `Content-Disposition` share: lists, and `; name="value"` parameters.

use percent_encoding::percent_decode_str;

/// The pieces of `text` between each `separator` that is outside quotes and angle brackets.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut closer, mut is_escaped) = (None, false);
    let separates = move |c: char| {
        match (closer, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some('"'), '\\') => is_escaped = true,
            (Some(wanted), _) => closer = Some(wanted).filter(|wanted| *wanted != c),
            (None, '"') => closer = Some('"'),
            (None, '<') => closer = Some('>'),
            (None, _) => return c == separator,
        }
        false
    };
    text.split(separates).map(str::trim)
}

/// The value of the parameter `name`, without its quotes.
fn parameter(field: &str, name: &str) -> Option<String> {
    let mut pairs = split(field, ';').filter_map(|pair| pair.split_once('='));
    let value =
        pairs.find(|(known, _)| known.trim_end().eq_ignore_ascii_case(name))?.1.trim_start();
    let quoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
    Some(quoted.map_or_else(|| value.to_owned(), |quoted| quoted.replace("\\\"", "\"")))
}

/// Each link of a `Link` header (RFC 8288): its target, and its parameters as written.
pub(super) fn links(field: &str) -> impl Iterator<Item = (&str, &str)> {
    split(field, ',').filter_map(|link| link.strip_prefix('<')?.split_once('>'))
}

pub(super) fn has_relation(parameters: &str, wanted: &str) -> bool {
    let relations = parameter(parameters, "rel").unwrap_or_default();
    relations.split_whitespace().any(|relation| relation.eq_ignore_ascii_case(wanted))
}

/// The name in a `Content-Disposition` header (RFC 6266).
pub(super) fn filename(field: &str) -> Option<String> {
    let extended = parameter(field, "filename*").and_then(|name| {
        let (charset, rest) = name.split_once('\'')?;
        let bytes = Vec::from_iter(percent_decode_str(rest.split_once('\'')?.1));
        Some(encoding_rs::Encoding::for_label(charset.as_bytes())?.decode(&bytes).0.into_owned())
    });
    extended.or_else(|| parameter(field, "filename"))
}
