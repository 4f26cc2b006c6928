//! A pattern for a path or a part of one, in which `*` is one segment and `**` is several.

#[derive(Clone, Default)]
pub(super) struct Glob(Vec<GlobToken>);

#[derive(Clone)]
enum GlobToken {
    Text(String),
    /// Non-empty text without a slash.
    Segment,
    /// Any non-empty text.
    Segments,
}

impl Glob {
    /// Reads a template such as `shelves/*/books/**`.
    pub(super) fn parse(template: &str) -> Self {
        let mut glob = Self::default();
        for (index, segment) in template.split('/').enumerate() {
            glob.push_text(if index == 0 { "" } else { "/" });
            match segment {
                "*" => glob.0.push(GlobToken::Segment),
                "**" => glob.0.push(GlobToken::Segments),
                text => glob.push_text(text),
            }
        }
        glob
    }

    /// The glob for a regular expression that allows slashes, or `None` if it names no slash.
    ///
    /// An expression of plain segments and `[^/]+` is kept exactly, and any other becomes `**`.
    pub(super) fn of_expression(expression: &str) -> Option<Self> {
        let expression = expression.replace("\\/", "/");
        let mut pieces = expression.split("[^");
        let outside_negations = pieces.next().into_iter();
        let after_negations = pieces.filter_map(|token| Some(token.split_once(']')?.1));
        // The slashes around `/^a+$/` only mark it as an expression.
        if expression.starts_with("/^")
            || !outside_negations.chain(after_negations).any(|token| token.contains('/'))
        {
            return None;
        }
        let is_plain = |segment: &str| {
            segment == "\0" || segment.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_')
        };
        let anchored = expression.strip_prefix('^').and_then(|rest| rest.strip_suffix('$'));
        let plain = anchored.map(|inner| inner.replace("[^/]+", "\0"));
        Some(match plain.filter(|plain| plain.split('/').all(is_plain)) {
            Some(plain) => Self::parse(&plain.replace('\0', "*")),
            None => Self::parse("**"),
        })
    }

    pub(super) fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some(GlobToken::Text(last)) => last.push_str(text),
            _ => self.0.push(GlobToken::Text(text.to_owned())),
        }
    }

    pub(super) fn push(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// How many bytes of a match are the same in every match.
    pub(super) fn fixed_length(&self) -> usize {
        self.0
            .iter()
            .map(|token| if let GlobToken::Text(text) = token { text.len() } else { 0 })
            .sum()
    }

    /// Takes time linear in `text`, however many wildcards the glob has.
    pub(super) fn matches(&self, text: &str) -> bool {
        let bytes = text.as_bytes();
        // Each offset at which the tokens so far can end, in order.
        let mut ends = vec![0];
        for token in &self.0 {
            let Some(&first) = ends.first() else { return false };
            if let GlobToken::Text(fixed) = token {
                ends.retain(|&end| bytes[end..].starts_with(fixed.as_bytes()));
                ends.iter_mut().for_each(|end| *end += fixed.len());
                continue;
            }
            let mut starts = std::mem::take(&mut ends).into_iter().peekable();
            let mut is_inside = false;
            for (at, byte) in bytes.iter().enumerate().skip(first) {
                is_inside |= starts.next_if_eq(&at).is_some();
                is_inside &= *byte != b'/' || matches!(token, GlobToken::Segments);
                ends.extend(is_inside.then_some(at + 1));
            }
        }
        ends.last() == Some(&bytes.len())
    }
}
