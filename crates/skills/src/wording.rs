//! Small pieces of the messages that say what went wrong.

use duta_types::clip;

/// The name that `wrong` is most likely a misspelling of.
pub fn nearest<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = clip(wrong, 100).to_lowercase();
    let scored =
        names.into_iter().map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name));
    scored
        .filter(|(score, _)| *score > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// The end of a message that suggests the nearest of `names`. It is empty if none is near.
pub fn did_you_mean<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    nearest(wrong, names).map(|right| format!("; did you mean `{right}`?")).unwrap_or_default()
}

/// The start of a description, on one line.
pub fn summary(text: &str, chars: usize) -> String {
    let paragraph = text.trim().lines().take_while(|line| !line.trim().is_empty());
    clip(&paragraph.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "), chars)
}

/// The first `limit` of `items`, and how many more there are.
pub(crate) fn list(items: impl ExactSizeIterator<Item = impl AsRef<str>>, limit: usize) -> String {
    let more = items.len().saturating_sub(limit);
    let shown: Vec<_> = items.take(limit).map(|item| item.as_ref().to_owned()).collect();
    shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}
