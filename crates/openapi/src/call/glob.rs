//! A pattern for a path or a part of one, in which `*` is one segment and `**` is several.

#[derive(Clone, Default)]
pub(super) struct Glob(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Text(String),
    /// Some text without a slash.
    Segment,
    /// Any text but the empty one.
    Segments,
}

impl Glob {
    /// Reads a template such as `shelves/*/books/**`.
    pub(super) fn parse(template: &str) -> Self {
        let mut glob = Self::default();
        for (index, segment) in template.split('/').enumerate() {
            glob.push_text(if index == 0 { "" } else { "/" });
            match segment {
                "*" => glob.0.push(Piece::Segment),
                "**" => glob.0.push(Piece::Segments),
                text => glob.push_text(text),
            }
        }
        glob
    }

    /// The values of a regular expression that names a slash as a character which they may hold.
    ///
    /// An expression of plain segments and `[^/]+` is kept exactly, and any other becomes `**`.
    pub(super) fn of_expression(expression: &str) -> Option<Self> {
        let expression = expression.replace("\\/", "/");
        let mut pieces = expression.split("[^");
        let outside_negations = pieces.next().into_iter();
        let after_negations = pieces.filter_map(|piece| Some(piece.split_once(']')?.1));
        // The slashes around `/^a+$/` only mark it as an expression.
        if expression.starts_with("/^")
            || !outside_negations.chain(after_negations).any(|piece| piece.contains('/'))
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
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.0.push(Piece::Text(text.to_owned())),
        }
    }

    pub(super) fn push(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// How many bytes of a match are the same in every match.
    pub(super) fn fixed_length(&self) -> usize {
        self.0.iter().map(|piece| if let Piece::Text(text) = piece { text.len() } else { 0 }).sum()
    }

    /// It takes time in proportion to `text`, however many wildcards there are to backtrack over.
    pub(super) fn matches(&self, text: &str) -> bool {
        let bytes = text.as_bytes();
        // Each place at which the pieces so far can end, in order.
        let mut ends = vec![0];
        for piece in &self.0 {
            let Some(&first) = ends.first() else { return false };
            if let Piece::Text(fixed) = piece {
                ends.retain(|&end| bytes[end..].starts_with(fixed.as_bytes()));
                ends.iter_mut().for_each(|end| *end += fixed.len());
                continue;
            }
            let mut starts = std::mem::take(&mut ends).into_iter().peekable();
            let mut is_inside = false;
            for (at, byte) in bytes.iter().enumerate().skip(first) {
                is_inside |= starts.next_if_eq(&at).is_some();
                is_inside &= *byte != b'/' || matches!(piece, Piece::Segments);
                ends.extend(is_inside.then_some(at + 1));
            }
        }
        ends.last() == Some(&bytes.len())
    }
}
