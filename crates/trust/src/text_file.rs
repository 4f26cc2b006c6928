//! Turns a file that a user has saved into text: a key, a certificate, a configuration or a document.
//!
//! Editors and shells on Windows start a file with a byte-order mark, and some save it as UTF-16.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Yields `bytes` as UTF-8 with no byte-order mark. They are taken to be UTF-8 already, and are not
/// checked, unless their mark says UTF-16.
pub fn decode(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads a text file. It is an error if the text is not valid.
pub fn read(path: &Path) -> io::Result<String> {
    io::read_to_string(decode(File::open(path)?))
}

/// Reads a PEM file, whose comments may be in any encoding.
pub fn read_pem(path: &Path) -> io::Result<Vec<u8>> {
    let mut pem = Vec::new();
    decode(File::open(path)?).read_to_end(&mut pem).map(|_| pem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_followed_and_dropped_and_other_bytes_stay() {
        let utf16 =
            |order: fn(u16) -> [u8; 2]| "\u{feff}é".encode_utf16().flat_map(order).collect();
        let cases: [(Vec<u8>, &[u8]); 7] = [
            ("é".into(), "é".as_bytes()),
            ("\u{feff}é".into(), "é".as_bytes()),
            (utf16(u16::to_le_bytes), "é".as_bytes()),
            (utf16(u16::to_be_bytes), "é".as_bytes()),
            (b"caf\xe9".into(), b"caf\xe9"),
            (b"\xef\xbb\xbfcaf\xe9".into(), b"caf\xe9"),
            (Vec::new(), b""),
        ];
        for (saved, expected) in cases {
            let mut text = Vec::new();
            decode(&saved[..]).read_to_end(&mut text).unwrap();
            assert_eq!(text, expected, "{saved:?}");
        }
    }
}
