//! The fuzzer's way to the records.

use hickory_resolver::proto::rr::{RData, RecordType};
use hickory_resolver::proto::serialize::binary::{BinDecoder, Restrict};
use url::Url;

use crate::aid::Record;
use crate::dns_aid::{Service, is_for_a2a};

/// Reads `bytes` as a TXT record and as an SVCB record. Neither leads to a card without TLS, or with
/// a credential.
pub fn fuzz(bytes: &[u8]) {
    let check = |url: &Url| assert_eq!((url.scheme(), url.username()), ("https", ""), "{url}");
    if let Ok(record) = Record::of_text(&String::from_utf8_lossy(bytes)) {
        record.url.iter().for_each(check);
    }
    let length = Restrict::new(bytes.len().try_into().unwrap_or(u16::MAX));
    if let Ok(RData::SVCB(record)) =
        RData::read(&mut BinDecoder::new(bytes), RecordType::SVCB, length)
        && is_for_a2a(&record)
    {
        Service::of(&record, "agent.example").iter().for_each(|service| check(&service.card));
    }
}
