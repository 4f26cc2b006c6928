//! Queries DNS and validates DNSSEC locally, without trusting the resolver's own validation.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use duta_net::{HostAddresses, HostLookup};
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::dnssec::{Proof, TrustAnchors};
use hickory_resolver::proto::rr::rdata::SVCB;
use hickory_resolver::proto::rr::{Name, RData, RecordType};
use hickory_resolver::{Resolver, TokioResolver};
use tokio::sync::OnceCell;

use crate::dane::CertificateData;

const TIMEOUT: Duration = Duration::from_secs(3);

/// A client of one DNS server, or of the system's resolver.
pub struct Dns {
    plain: TokioResolver,
    validating: TokioResolver,
    /// Whether the server leads to the trust anchors. With the user's own anchor it always must.
    validates: OnceCell<bool>,
    has_own_anchor: bool,
}

/// The DNSSEC status of an answer. A bogus answer is an error, so it has no status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dnssec {
    /// The server does not give the root's signed keys, so nothing could be checked.
    Unchecked,
    /// The zone is proven to have no chain of trust.
    Insecure,
    /// The answer is signed, under a trust anchor.
    Secure,
}

/// The records of one name and type. There may be none.
pub(crate) struct DnsAnswer<T> {
    pub(crate) records: Vec<T>,
    pub(crate) dnssec: Dnssec,
}

/// Why a query has no answer that can be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DnsFailure {
    /// The validator turns down some right answers too: those that a wildcard makes, under NSEC.
    #[error("it has no DNSSEC signatures that lead to the trust anchor{}, or it comes from a wildcard in a zone that does not use NSEC3", if *.has_own_anchor { ", or the anchor lacks one of its zone's DNSKEY records" } else { "" })]
    Bogus { has_own_anchor: bool },
    #[error("{0}")]
    NoAnswer(String),
}

impl Dns {
    /// `anchors` is a zone file of the DNSKEY records to trust in place of the root's.
    pub fn new(server: Option<SocketAddr>, anchors: Option<&str>) -> Result<Self, String> {
        let builder = || {
            let mut builder = match server {
                Some(server) => {
                    let mut only = NameServerConfig::udp_and_tcp(server.ip());
                    only.connections.iter_mut().for_each(|it| it.port = server.port());
                    let config = ResolverConfig::from_name_servers(vec![only]);
                    Resolver::builder_with_config(config, TokioRuntimeProvider::default())
                }
                None => Resolver::builder_tokio()
                    .map_err(|why| format!("{why}; name a DNS server with --dns"))?,
            };
            let options = builder.options_mut();
            (options.timeout, options.attempts, options.edns0) = (TIMEOUT, 1, true);
            (options.ip_strategy, options.use_hosts_file) =
                (LookupIpStrategy::Ipv4AndIpv6, ResolveHosts::Never);
            Ok::<_, String>(builder)
        };
        let trusted = match anchors.map(|text| with_classes(text).parse::<TrustAnchors>()) {
            Some(Ok(_)) if anchors.is_some_and(|text| !text.contains("DNSKEY")) => {
                return Err("the trust anchor has no DNSKEY record".to_owned());
            }
            Some(own) => {
                own.map_err(|why| format!("the trust anchor is no list of DNSKEY records: {why}"))?
            }
            None => TrustAnchors::default(),
        };
        Ok(Self {
            plain: builder()?.build().map_err(|why| why.to_string())?,
            validating: builder()?
                .with_trust_anchor(Arc::new(trusted))
                .build()
                .map_err(|why| why.to_string())?,
            has_own_anchor: anchors.is_some(),
            validates: OnceCell::new_with(anchors.map(|_| true)),
        })
    }

    /// Looks up TXT records, and joins the strings of each.
    pub(crate) async fn txt_records(&self, name: &str) -> Result<DnsAnswer<String>, String> {
        self.lookup_records(name, RecordType::TXT, |data| match data {
            RData::TXT(text) => Some(String::from_utf8_lossy(&text.txt_data.concat()).into_owned()),
            _ => None,
        })
        .await
        .map_err(|why| why.to_string())
    }

    pub(crate) async fn svcb_records(&self, name: &str) -> Result<DnsAnswer<SVCB>, String> {
        self.lookup_records(name, RecordType::SVCB, |data| match data {
            RData::SVCB(service) => Some(service.clone()),
            _ => None,
        })
        .await
        .map_err(|why| why.to_string())
    }

    pub(crate) async fn tlsa_records(
        &self,
        name: &str,
    ) -> Result<DnsAnswer<CertificateData>, DnsFailure> {
        self.lookup_records(name, RecordType::TLSA, |data| match data {
            RData::TLSA(record) => Some(CertificateData {
                usage: record.cert_usage.into(),
                selector: record.selector.into(),
                matching: record.matching.into(),
                data: record.cert_data.clone(),
            }),
            _ => None,
        })
        .await
    }

    /// Looks up records of a type that the resolver does not know.
    pub(crate) async fn raw_records(
        &self,
        name: &str,
        kind: u16,
    ) -> Result<DnsAnswer<Vec<u8>>, String> {
        self.lookup_records(name, RecordType::Unknown(kind), |data| match data {
            RData::Unknown { rdata, .. } => Some(rdata.anything.clone()),
            _ => None,
        })
        .await
        .map_err(|why| why.to_string())
    }

    async fn lookup_records<T>(
        &self,
        name: &str,
        kind: RecordType,
        pick: fn(&RData) -> Option<T>,
    ) -> Result<DnsAnswer<T>, DnsFailure> {
        let name = Name::from_ascii(format!("{name}."))
            .map_err(|why| DnsFailure::NoAnswer(format!("it is no DNS name: {why}")))?;
        let reaches_root =
            async || self.validating.lookup(Name::root(), RecordType::DNSKEY).await.is_ok();
        let validates = *self.validates.get_or_init(reaches_root).await;
        let resolver = if validates { &self.validating } else { &self.plain };
        let lookup = match resolver.lookup(name, kind).await {
            Ok(lookup) => lookup,
            Err(error) if is_absence(&error) => {
                return Ok(DnsAnswer { records: Vec::new(), dnssec: Dnssec::Unchecked });
            }
            Err(NetError::Dns(DnsError::DnssecBogus | DnsError::Nsec { .. })) => {
                return Err(DnsFailure::Bogus { has_own_anchor: self.has_own_anchor });
            }
            Err(error) => {
                return Err(DnsFailure::NoAnswer(format!(
                    "the DNS server gave no answer: {error}"
                )));
            }
        };
        let mut records =
            lookup.answers().iter().filter(|it| it.record_type() != RecordType::RRSIG);
        let dnssec = match validates {
            false => Dnssec::Unchecked,
            true if records.all(|record| record.proof == Proof::Secure) => Dnssec::Secure,
            true => Dnssec::Insecure,
        };
        Ok(DnsAnswer {
            records: lookup.answers().iter().filter_map(|it| pick(&it.data)).collect(),
            dnssec,
        })
    }
}

/// A zone file may leave out the class, which the parser of anchors needs.
fn with_classes(anchors: &str) -> String {
    let line = |line: &str| match line.split_whitespace().any(|word| word == "IN") {
        true => format!("{line}\n"),
        false => line.replacen("DNSKEY", "IN DNSKEY", 1) + "\n",
    };
    anchors.lines().map(line).collect()
}

fn is_absence(error: &NetError) -> bool {
    error.is_no_records_found()
        || matches!(error, NetError::Dns(DnsError::Nsec { proof: Proof::Insecure, .. }))
}

/// Addresses are not validated, since TLS authenticates the host.
impl HostLookup for Dns {
    fn addresses<'a>(&'a self, host: &'a str) -> HostAddresses<'a> {
        Box::pin(async move {
            let found = self.plain.lookup_ip(format!("{}.", host.trim_end_matches('.'))).await;
            let missing = |error: NetError| match is_absence(&error) {
                true => std::io::Error::other("the DNS server has no address for it"),
                false => std::io::Error::other(format!("the DNS server failed: {error}")),
            };
            Ok(found.map_err(missing)?.iter().collect())
        })
    }
}

impl fmt::Debug for Dns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dns").finish_non_exhaustive()
    }
}
