//! Base64 for the contents of files, with vector instructions where the processor has them.

use std::sync::LazyLock;

use base64::engine::{DecodePaddingMode, GeneralPurposeConfig};
use base64::{DecodeError, Engine};

const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
    .with_decode_padding_mode(DecodePaddingMode::Indifferent)
    .with_decode_allow_trailing_bits(true);

/// The engines of the standard alphabet and of the one for URLs.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
static ENGINES: LazyLock<[base64::engine::Simd; 2]> = LazyLock::new(|| {
    use base64::engine::Simd;
    [Simd::standard(LENIENT), Simd::url_safe(LENIENT)]
});
#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon"))))]
static ENGINES: LazyLock<[base64::engine::GeneralPurpose; 2]> = LazyLock::new(|| {
    use base64::alphabet::{STANDARD, URL_SAFE};
    [STANDARD, URL_SAFE].map(|alphabet| base64::engine::GeneralPurpose::new(&alphabet, LENIENT))
});

/// `bytes` in the standard alphabet, with padding.
pub fn encode(bytes: &[u8]) -> String {
    ENGINES[0].encode(bytes)
}

/// Appends what [`encode`] would give.
pub(crate) fn append(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    ENGINES[0].encode_slice(bytes, &mut out[start..]).expect("there is room for all of it");
}

/// Reads either alphabet, with or without padding.
pub fn decode(text: &str) -> Result<Vec<u8>, DecodeError> {
    let is_for_urls = memchr::memchr2(b'-', b'_', text.as_bytes()).is_some();
    ENGINES[usize::from(is_for_urls)].decode(text)
}
