//! The fuzz target for DNS records, and for the documents that they lead to.

use hickory_resolver::proto::rr::{RData, RecordType};
use hickory_resolver::proto::serialize::binary::{BinDecoder, Restrict};
use url::Url;

use crate::adp::{AdpDocument, AdpRecord};
use crate::ai_catalog::{entries, linked_catalog};
use crate::aid::AidRecord;
use crate::ans::badge::{Badge, badge_url};
use crate::ans::log::LogKey;
use crate::ans::staple::Staple;
use crate::dan::{DanRecord, parse_index};
use crate::dns_aid::{AgentServiceRecord, is_for_a2a};
use crate::fetch::FetchedDocument;

/// Reads `bytes` as each kind of record and document, and asserts that no record gives a card's URL
/// without TLS or with a credential.
pub fn fuzz(bytes: &[u8]) {
    let check = |url: &Url| assert_eq!((url.scheme(), url.username()), ("https", ""), "{url}");
    if let Ok(record) = AidRecord::parse(&String::from_utf8_lossy(bytes)) {
        record.url.iter().for_each(check);
    }
    if let Ok(record) = AdpRecord::parse(&String::from_utf8_lossy(bytes)) {
        check(&record.document);
    }
    if let Ok(Some(record)) = DanRecord::parse(bytes) {
        record.card.iter().chain([&record.endpoint]).for_each(check);
    }
    drop(parse_index(bytes));
    read_documents(bytes);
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

/// Asserts that no document gives a URL with a credential, and that none passes as a log's without its key.
fn read_documents(bytes: &[u8]) {
    let (text, base) =
        (String::from_utf8_lossy(bytes), Url::parse("https://a.example/").expect("it is a URL"));
    let link = http::HeaderValue::from_bytes(bytes).map(|value| (http::header::LINK, value));
    let page = FetchedDocument {
        url: base.clone(),
        headers: link.into_iter().collect(),
        body: bytes.to_vec(),
    };
    let listed = entries(&base, bytes).into_iter().flatten().map(|entry| entry.url);
    for url in listed.chain(linked_catalog(&page)).chain(badge_url(&text)) {
        assert_eq!(url.username(), "", "{url}");
    }
    drop(AdpDocument::parse(bytes).map(|document| document.fingerprint()));
    let keys = Vec::from_iter(LogKey::parse(&text));
    assert!(
        !Badge::parse(bytes)
            .is_some_and(|badge| badge.entry().is_some() && badge.is_signed_by(&keys))
    );
    let staple = Staple { receipt: bytes.to_vec(), token: bytes.to_vec() };
    assert!(!staple.verify(&keys, duta_types::Timestamp::now()).is_ok_and(|entry| entry.is_some()));
}
