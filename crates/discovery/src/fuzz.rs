//! The fuzz target for DNS records.

use hickory_resolver::proto::rr::{RData, RecordType};
use hickory_resolver::proto::serialize::binary::{BinDecoder, Restrict};
use url::Url;

use crate::aid::AidRecord;
use crate::dns_aid::{AgentServiceRecord, is_for_a2a};

/// Reads `bytes` as a TXT record and as an SVCB record, and asserts that neither gives a card's URL
/// without TLS or with a credential.
pub fn fuzz(bytes: &[u8]) {
    let check = |url: &Url| assert_eq!((url.scheme(), url.username()), ("https", ""), "{url}");
    if let Ok(record) = AidRecord::parse(&String::from_utf8_lossy(bytes)) {
        record.url.iter().for_each(check);
    }
    let length = Restrict::new(bytes.len().try_into().unwrap_or(u16::MAX));
    if let Ok(RData::SVCB(record)) =
        RData::read(&mut BinDecoder::new(bytes), RecordType::SVCB, length)
        && is_for_a2a(&record)
    {
        AgentServiceRecord::of(&record, "agent.example")
            .iter()
            .for_each(|service| check(&service.card));
    }
}
