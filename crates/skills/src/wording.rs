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

/// As many of `items` as fit in about `bytes`, and how many more there are.
pub(crate) fn list_within(
    items: impl ExactSizeIterator<Item = impl AsRef<str>> + Clone,
    bytes: usize,
) -> String {
    let ends = items.clone().scan(0, |end, item| {
        *end += item.as_ref().len() + ", ".len();
        Some(*end)
    });
    list(items, ends.take_while(|end| *end <= bytes).count().max(1))
}

/// `text` on one line, without the HTML tags and the targets of Markdown links that documents have.
pub(crate) fn plain_text(text: &str) -> String {
    const TAGS: [&str; 14] =
        ["p", "a", "b", "i", "em", "strong", "code", "br", "ul", "ol", "li", "div", "span", "pre"];
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(['<', ']']) {
        let (before, here) = rest.split_at(at);
        plain += before;
        let name =
            here[1..].trim_start_matches('/').split([' ', '>', '/']).next().unwrap_or_default();
        let (kept, end) = match plain.rfind('[') {
            Some(open) if here.starts_with("](") => {
                plain.remove(open);
                ("", here.find(')'))
            }
            _ if here.starts_with('<') && TAGS.contains(&name) => {
                (if matches!(name, "p" | "br" | "li" | "div") { " " } else { "" }, here.find('>'))
            }
            _ => (&here[..1], Some(0)),
        };
        plain += kept;
        // A text that was cut short may end inside a tag or a link.
        rest = end.map_or("", |end| &here[end + 1..]);
    }
    Vec::from_iter((plain + rest).split_whitespace()).join(" ")
}

/// The first sentence of a text that is on one line.
pub(crate) fn first_sentence(text: &str) -> &str {
    let is_end = |at: &usize| !text[..*at].ends_with("e.g") && !text[..*at].ends_with("i.e");
    let stop = text.match_indices(". ").map(|(at, _)| at).find(is_end).map(|at| at + 1);
    &text[..stop.into_iter().chain(text.find('。')).min().unwrap_or(text.len())]
}
