//! A buyer's key, and the transfers that it signs (EIP-712).

use std::fmt;
use std::str::FromStr;

use k256::ecdsa::SigningKey;
use sha3::{Digest, Keccak256};

use super::chain::bytes;
use super::payload::{SignedTransfer, Transfer};
use super::{Address, Network};
use crate::PayError;

const DOMAIN: &str =
    "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)";
const TRANSFER: &str = "TransferWithAuthorization(address from,address to,uint256 value,\
                        uint256 validAfter,uint256 validBefore,bytes32 nonce)";

type Word = [u8; 32];

/// The private key of an EVM account. It is read from 64 hex digits, with or without `0x`.
pub struct Wallet(SigningKey);

/// The EIP-712 domain of a token.
pub(super) struct TokenDomain<'a> {
    pub(super) network: Network,
    pub(super) asset: Address,
    pub(super) name: &'a str,
    pub(super) version: &'a str,
}

impl FromStr for Wallet {
    type Err = PayError;

    fn from_str(text: &str) -> Result<Self, PayError> {
        let secret = bytes::<32>(&format!("0x{}", text.trim().trim_start_matches("0x")));
        let key = secret.and_then(|secret| SigningKey::from_slice(&secret).ok());
        key.map(Self).ok_or_else(|| PayError::new("a wallet's key is 64 hex digits"))
    }
}

impl Wallet {
    /// The address of the wallet's account.
    pub fn address(&self) -> Address {
        let point = self.0.verifying_key().to_sec1_point(false);
        let digest = keccak(&point.as_bytes()[1..]);
        Address(*digest.last_chunk().expect("a digest is longer than an address"))
    }

    /// Signs a transfer of `value` to `to`, which is valid until the Unix time `before`.
    pub(super) fn sign(
        &self,
        token: &TokenDomain<'_>,
        to: Address,
        value: u128,
        before: u128,
    ) -> SignedTransfer {
        let (from, nonce) = (self.address(), rand::random::<Word>());
        let number = |number: u128| word(&number.to_be_bytes());
        let domain = [
            keccak(DOMAIN),
            keccak(token.name),
            keccak(token.version),
            number(token.network.0.into()),
            word(&token.asset.0),
        ];
        let transfer = [
            keccak(TRANSFER),
            word(&from.0),
            word(&to.0),
            number(value),
            number(0),
            number(before),
            nonce,
        ];
        let message = [&[0x19, 0x01][..], &keccak(domain.concat()), &keccak(transfer.concat())];
        let (signature, recovery) = self.0.sign_prehash_recoverable(&keccak(message.concat()));
        let signature = hex::encode(signature.to_bytes());
        SignedTransfer {
            signature: format!("0x{signature}{:02x}", 27 + recovery.to_byte()),
            authorization: Transfer {
                from: from.to_string(),
                to: to.to_string(),
                value: value.to_string(),
                valid_after: "0".to_owned(),
                valid_before: before.to_string(),
                nonce: format!("0x{}", hex::encode(nonce)),
            },
        }
    }
}

impl fmt::Debug for Wallet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Wallet({})", self.address())
    }
}

fn keccak(bytes: impl AsRef<[u8]>) -> Word {
    Keccak256::digest(bytes).into()
}

fn word(bytes: &[u8]) -> Word {
    let mut word = [0; 32];
    word[32 - bytes.len()..].copy_from_slice(bytes);
    word
}
