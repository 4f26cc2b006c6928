//! The names of chains and the addresses of accounts.

use std::fmt;
use std::str::FromStr;

use sha3::{Digest, Keccak256};

use crate::PayError;

/// The names that x402's first version has for chains.
const OLD_NAMES: [(&str, u64); 10] = [
    ("ethereum", 1),
    ("sepolia", 11_155_111),
    ("base", 8453),
    ("base-sepolia", 84_532),
    ("avalanche", 43_114),
    ("avalanche-fuji", 43_113),
    ("polygon", 137),
    ("polygon-amoy", 80_002),
    ("sei", 1329),
    ("iotex", 4689),
];

/// An EVM chain, written as `eip155:8453`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network(pub(super) u64);

/// An account or a contract. It is written with its EIP-55 checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub(super) [u8; 20]);

impl FromStr for Network {
    type Err = PayError;

    fn from_str(text: &str) -> Result<Self, PayError> {
        let old = || OLD_NAMES.iter().find(|(name, _)| *name == text).map(|(_, id)| *id);
        let id = text.strip_prefix("eip155:").and_then(whole).and_then(|id| id.try_into().ok());
        let wrong = || PayError::new(format!("{text:?} is no EVM network, like \"eip155:8453\""));
        id.or_else(old).map(Self).ok_or_else(wrong)
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "eip155:{}", self.0)
    }
}

impl Address {
    /// Reads an address in any letter case, without checking its checksum.
    pub(super) fn read(text: &str) -> Option<Self> {
        bytes(text).map(Self)
    }
}

/// An address in mixed case must have a valid checksum, since money that is sent to a mistyped
/// address is lost.
impl FromStr for Address {
    type Err = PayError;

    fn from_str(text: &str) -> Result<Self, PayError> {
        let wrong = |why| PayError::new(format!("{text:?} {why}"));
        let address = Self::read(text).ok_or_else(|| wrong("is not 0x and 40 hex digits"))?;
        let has = |case: fn(&u8) -> bool| text.as_bytes()[2..].iter().any(case);
        match has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase) {
            true if address.to_string() != text => Err(wrong("fails its checksum; copy it again")),
            _ => Ok(address),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = hex::encode(self.0);
        let marks = hex::encode(Keccak256::digest(&digits));
        let cased = |(digit, mark): (char, char)| {
            if mark >= '8' { digit.to_ascii_uppercase() } else { digit }
        };
        write!(f, "0x{}", String::from_iter(digits.chars().zip(marks.chars()).map(cased)))
    }
}

pub(super) fn bytes<const N: usize>(text: &str) -> Option<[u8; N]> {
    hex::decode(text.strip_prefix("0x")?).ok()?.try_into().ok()
}

/// Parses decimal digits. A number too large for `u128` becomes `u128::MAX`, which is beyond any
/// price or time.
pub(super) fn whole(text: &str) -> Option<u128> {
    let is_number = (1..=78).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_digit());
    is_number.then(|| text.parse().unwrap_or(u128::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_with_one_wrong_digit_is_refused_unless_it_has_no_checksum() {
        let right = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";
        assert_eq!(
            right.to_lowercase().parse::<Address>().map(|it| it.to_string()).ok().as_deref(),
            Some(right)
        );
        assert!(right.parse::<Address>().is_ok());
        assert!(right.replace("6053", "6054").parse::<Address>().is_err());
    }
}
