//! Ids for messages.

/// A version 4 UUID. Any string would do for the protocol, but some agents take only these.
pub fn fresh_id() -> String {
    let bits = rand::random::<u128>() & !(0xf << 76 | 0b11 << 62) | 4 << 76 | 0b10 << 62;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
