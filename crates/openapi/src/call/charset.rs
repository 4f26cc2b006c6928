//! The charset that a media type names, and text as its bytes.

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use percent_encoding::percent_decode_str;

use super::style::escape_bytes;
use crate::error::Reason;

#[derive(Clone, Default)]
pub(crate) struct Charset {
    /// The name as the media type spells it, or empty if the media type names no charset.
    name: String,
    codec: Codec,
}

/// `encoding_rs` follows browsers, which write UTF-8 for UTF-16, and take ASCII and some parts of
/// ISO 8859 for the Windows code pages that extend them. An API needs exactly the charset it names.
#[derive(Clone, Copy, Default, PartialEq)]
enum Codec {
    #[default]
    Utf8,
    Ascii,
    Utf16 {
        is_big_endian: bool,
        has_mark: bool,
    },
    /// A code page without the characters that Windows put at 0x80 to 0x9F.
    Iso(&'static Encoding),
    Other(&'static Encoding),
}

impl Charset {
    /// The charset of `media_type`, which is UTF-8 unless it names another.
    pub(crate) fn of(media_type: &str) -> Result<Self, Reason> {
        let Some(name) = named_by(media_type) else { return Ok(Self::default()) };
        let label = name.to_ascii_lowercase().replace("latin-", "latin");
        let codec = match (label.as_str(), Encoding::for_label_no_replacement(label.as_bytes())) {
            ("us-ascii" | "ascii" | "ansi_x3.4-1968", _) => Codec::Ascii,
            ("utf-16", _) => Codec::Utf16 { is_big_endian: true, has_mark: true },
            (_, Some(it)) if it == UTF_8 => Codec::Utf8,
            (_, Some(it)) if it.output_encoding() != it => {
                Codec::Utf16 { is_big_endian: it == encoding_rs::UTF_16BE, has_mark: false }
            }
            (_, Some(it)) => match it.name().strip_prefix("windows-") {
                Some(page) if !label.ends_with(page) => Codec::Iso(it),
                _ => Codec::Other(it),
            },
            (_, None) => return Err(format!("text cannot be written in the charset `{name}`")),
        };
        Ok(Self { name, codec })
    }

    pub(super) fn is_named_by(media_type: &str) -> bool {
        named_by(media_type).is_some()
    }

    pub(crate) fn is_utf8(&self) -> bool {
        self.codec == Codec::Utf8
    }

    /// The media type parameter that names this charset. It is empty for UTF-8, the default.
    pub(crate) fn parameter(&self) -> String {
        if self.is_utf8() { String::new() } else { format!("; charset={}", self.name) }
    }

    pub(super) fn encode(&self, text: &str) -> Result<Vec<u8>, Reason> {
        self.bytes(text).ok_or_else(|| {
            let is_lacking = |c: &char| self.bytes(c.encode_utf8(&mut [0; 4])).is_none();
            let lacking = text.chars().find(is_lacking).unwrap_or_default();
            let (name, code) = (&self.name, u32::from(lacking));
            format!("the API takes text in {name}, which has no {lacking:?} (U+{code:04X})")
        })
    }

    /// Re-encodes percent-encoded UTF-8, so that its escapes hold the bytes of this charset.
    pub(super) fn encode_escapes(&self, mut escaped: &str) -> Result<String, Reason> {
        let mut out = String::new();
        while let Some(start) = escaped.find('%').filter(|_| !self.is_utf8()) {
            let (plain, rest) = escaped.split_at(start);
            let escapes = rest.as_bytes().chunks(3).take_while(|it| it[0] == b'%').count();
            let Some((run, rest)) = rest.split_at_checked(3 * escapes) else { break };
            out.push_str(plain);
            out += &escape_bytes(&self.encode(&percent_decode_str(run).decode_utf8_lossy())?);
            escaped = rest;
        }
        Ok(out + escaped)
    }

    fn bytes(&self, text: &str) -> Option<Vec<u8>> {
        let through = |encoding: &'static Encoding| {
            let (bytes, _, has_substitutes) = encoding.encode(text);
            (!has_substitutes).then(|| bytes.into_owned())
        };
        match self.codec {
            Codec::Utf8 => Some(text.into()),
            Codec::Ascii => text.is_ascii().then(|| text.into()),
            Codec::Utf16 { is_big_endian, has_mark } => {
                let units = has_mark.then_some(0xFEFF).into_iter().chain(text.encode_utf16());
                let order = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                Some(units.flat_map(order).collect())
            }
            Codec::Iso(encoding) => {
                through(encoding).filter(|bytes| !bytes.iter().any(|it| (0x80..0xA0).contains(it)))
            }
            Codec::Other(encoding) => through(encoding),
        }
    }
}

fn named_by(media_type: &str) -> Option<String> {
    Some(media_type.trim().parse::<Mime>().ok()?.get_param(mime::CHARSET)?.to_string())
}
