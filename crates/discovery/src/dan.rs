//! Finds agents by DAN: an AIINDEX record lists names, and the AIDISCA record at each gives an
//! endpoint with its certificate data. The layouts are those of Verisign's reference code.

use duta_net::{UrlSource, display_url};
use duta_types::AgentCard;
use futures_util::stream::{self, StreamExt};
use hickory_resolver::proto::rr::Name;
use hickory_resolver::proto::serialize::binary::{BinDecodable, BinDecoder};
use url::Url;

use crate::dane::{CertificateData, Presented};
use crate::dns_aid::https_url;
use crate::search::{CONCURRENT_LOOKUPS, MAX_AGENTS};
use crate::{DiscoveredAgent, DiscoveryMethod, Dnssec, DomainSearch};

pub(crate) const LABEL: &str = "_agents";
/// The types of the two records, which are in the range for private use.
pub(crate) const AIDISCA: u16 = 65501;
pub(crate) const AIINDEX: u16 = 65502;
const A2A: u8 = 2;
/// The code of the extension that has the card's URL.
const CARD: u16 = 1;
const MAX_RECORDS: usize = 4;
const BAD_LENGTHS: &str = "its lengths do not add up to the record's";

/// An AIDISCA record for A2A.
pub(crate) struct DanRecord {
    /// A list with commas.
    pub(crate) capabilities: String,
    pub(crate) endpoint: Url,
    pub(crate) certificate: CertificateData,
    pub(crate) card: Option<Url>,
}

impl DomainSearch<'_> {
    pub(crate) async fn dan(&self) {
        let Some(domain) = self.domain.name() else { return };
        let index = format!("{LABEL}.{domain}");
        let report = |why: String| self.report(DiscoveryMethod::Dan, &index, why);
        let Ok(answer) = self.dns.raw_records(&index, AIINDEX).await.map_err(report) else {
            return;
        };
        let lists =
            answer.records.iter().filter_map(|record| parse_index(record).map_err(report).ok());
        let mut names = Vec::from_iter(lists.flatten());
        names.sort();
        names.dedup();
        if names.len() > MAX_AGENTS {
            report(format!(
                "it lists {} agents, of which the first {MAX_AGENTS} are looked up",
                names.len()
            ));
        }
        let names = stream::iter(names.iter().take(MAX_AGENTS));
        names
            .for_each_concurrent(CONCURRENT_LOOKUPS, |name| {
                self.search_dan_name(name, answer.dnssec)
            })
            .await;
    }

    async fn search_dan_name(&self, name: &str, dnssec: Dnssec) {
        let report = |why: String| self.report(DiscoveryMethod::Dan, name, why);
        let Ok(answer) = self.dns.raw_records(name, AIDISCA).await.map_err(report) else { return };
        if answer.records.is_empty() {
            report("the index lists it, but it has no AIDISCA record".to_owned());
        }
        let records =
            answer.records.iter().filter_map(|it| DanRecord::parse(it).map_err(report).ok()?);
        let records = Vec::from_iter(records);
        if records.len() > MAX_RECORDS {
            report(format!("it has {} records, of which {MAX_RECORDS} are read", records.len()));
        }
        for record in records.into_iter().take(MAX_RECORDS) {
            self.follow_dan_record(name, record, dnssec.min(answer.dnssec))
                .await
                .unwrap_or_else(report);
        }
    }

    async fn follow_dan_record(
        &self,
        name: &str,
        record: DanRecord,
        dnssec: Dnssec,
    ) -> Result<(), String> {
        let DanRecord { endpoint, certificate, card, .. } = record;
        let shown = display_url(&endpoint);
        let presented = Presented::at(self.connector, &endpoint, UrlSource::Untrusted).await;
        let presented =
            presented.map_err(|why| format!("its certificate data could not be checked: {why}"))?;
        if !certificate.matches(&presented.chain) {
            return Err(format!("its certificate data is not that of {shown}"));
        }
        let card_url = card.unwrap_or_else(|| endpoint.clone());
        let card = self.card(&card_url, UrlSource::Untrusted).await;
        let is_at_endpoint = |card: AgentCard| {
            let mut urls =
                card.supported_interfaces.iter().filter_map(|it| Url::parse(&it.url).ok());
            urls.any(|url| url.origin() == endpoint.origin())
        };
        if card
            .as_ref()
            .is_ok_and(|card| !AgentCard::from_json(&card.body).is_ok_and(is_at_endpoint))
        {
            return Err(format!("its card has no interface at {shown}"));
        }
        let mut agent = DiscoveredAgent::at(DiscoveryMethod::Dan, name.to_owned(), card_url);
        (agent.dnssec, agent.has_named_certificate) = (Some(dnssec), true);
        self.add(agent, card).await;
        Ok(())
    }
}

impl DanRecord {
    /// Returns `None` for the record of another protocol.
    pub(crate) fn parse(record: &[u8]) -> Result<Option<Self>, String> {
        let (&[protocol, usage, selector, matching], rest) =
            record.split_first_chunk().ok_or(BAD_LENGTHS)?;
        let [capabilities, endpoint, data, mut extensions] = split_fields(rest)?;
        if protocol != A2A {
            return Ok(None);
        }
        let url = |bytes: &[u8]| https_url(&String::from_utf8_lossy(bytes));
        let mut card = None;
        while !extensions.is_empty() {
            let (code, length) = (take_number(&mut extensions)?, take_number(&mut extensions)?);
            let value = extensions.split_off(..usize::from(length)).ok_or(BAD_LENGTHS)?;
            if code == CARD {
                card = Some(url(value)?);
            }
        }
        let certificate = CertificateData { usage, selector, matching, data: data.to_vec() };
        if !certificate.is_usable() {
            return Err(format!("its certificate data, {certificate}, cannot be checked"));
        }
        let capabilities = String::from_utf8_lossy(capabilities).into_owned();
        Ok(Some(Self { capabilities, endpoint: url(endpoint)?, certificate, card }))
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>, String> {
        let CertificateData { usage, selector, matching, data } = &self.certificate;
        let mut extensions = Vec::new();
        if let Some(card) = &self.card {
            extensions =
                [CARD.to_be_bytes().to_vec(), join_fields(&[card.as_str().as_bytes()])?].concat();
        }
        let fields =
            [self.capabilities.as_bytes(), self.endpoint.as_str().as_bytes(), data, &extensions];
        Ok([vec![A2A, *usage, *selector, *matching], join_fields(&fields)?].concat())
    }
}

/// The names that an AIINDEX record lists.
pub(crate) fn parse_index(record: &[u8]) -> Result<Vec<String>, String> {
    let ([mut listed, _extensions], mut names) = (split_fields(record)?, Vec::new());
    while !listed.is_empty() {
        // A decoder of its own has nothing before the name that a pointer could lead to.
        let mut decoder = BinDecoder::new(listed);
        let name =
            Name::read(&mut decoder).map_err(|why| format!("it lists what is no name: {why}"))?;
        names.push(name.to_ascii().trim_end_matches('.').to_ascii_lowercase());
        listed = &listed[decoder.index()..];
    }
    Ok(names)
}

pub(crate) fn encode_index(names: &[String]) -> Result<Vec<u8>, String> {
    let labels = names.iter().flat_map(|name| name.split('.').chain([""]));
    let listed = labels.flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes()));
    join_fields(&[&Vec::from_iter(listed), &[]])
}

/// Reads `N` lengths, and then the fields of those lengths, which must be all of `bytes`.
fn split_fields<const N: usize>(mut bytes: &[u8]) -> Result<[&[u8]; N], &'static str> {
    let (mut lengths, mut fields) = ([0; N], [&bytes[..0]; N]);
    for length in &mut lengths {
        *length = take_number(&mut bytes)?.into();
    }
    for (field, length) in fields.iter_mut().zip(lengths) {
        *field = bytes.split_off(..length).ok_or(BAD_LENGTHS)?;
    }
    if bytes.is_empty() { Ok(fields) } else { Err(BAD_LENGTHS) }
}

fn join_fields(fields: &[&[u8]]) -> Result<Vec<u8>, String> {
    let lengths = fields.iter().map(|field| u16::try_from(field.len()).map(u16::to_be_bytes));
    let lengths: Vec<_> =
        lengths.collect::<Result<_, _>>().map_err(|_| "a DAN record would be too long")?;
    Ok([lengths.concat(), fields.concat()].concat())
}

fn take_number(bytes: &mut &[u8]) -> Result<u16, &'static str> {
    let (number, rest) = bytes.split_first_chunk().ok_or(BAD_LENGTHS)?;
    *bytes = rest;
    Ok(u16::from_be_bytes(*number))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &[u8] = b"\x02\x03\x01\x01\0\x03\0\x0f\0\x02\0\x19a,bhttps://a.test/\xab\xcd\0\x09\0\x01x\0\x01\0\x10https://a.test/c";

    #[test]
    fn a_record_is_read_past_an_unknown_extension_and_must_be_filled_exactly() {
        let record = DanRecord::parse(RECORD).unwrap().unwrap();
        assert_eq!((&*record.capabilities, record.endpoint.as_str()), ("a,b", "https://a.test/"));
        assert_eq!(record.certificate.to_string(), "3 1 1 abcd");
        assert_eq!(record.card.unwrap().as_str(), "https://a.test/c");
        for wrong in [&RECORD[..RECORD.len() - 1], &[RECORD, b"!"].concat(), &RECORD[..3]] {
            assert_eq!(DanRecord::parse(wrong).err().unwrap(), BAD_LENGTHS);
        }
    }

    #[test]
    fn an_index_has_whole_names_with_no_pointers() {
        let index = b"\0\x0c\0\0\x01a\x01b\0\x05other\0";
        assert_eq!(parse_index(index).unwrap(), ["a.b", "other"]);
        assert_eq!(encode_index(&["a.b".into(), "other".into()]).unwrap(), index);
        assert!(parse_index(b"\0\x05\0\0\x01a\0\xc0\0").is_err());
    }
}
