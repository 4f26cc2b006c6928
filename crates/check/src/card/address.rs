//! Checks the addresses that the card gives. Nothing is dialled or looked up here.

use std::collections::BTreeSet;

use duta_client::raw::interface_url;
use duta_net::{is_loopback, is_public_host};
use duta_types::AgentCard;
use url::{Host, Url};

use super::CardDocument;
use crate::catalog::card::*;
use crate::findings::FindingRecorder;
use crate::result::{CheckResult, fail, none_of, quote};

/// Top-level domains that public DNS never serves.
const PRIVATE_ZONES: [&str; 10] = [
    "arpa",
    "example",
    "internal",
    "invalid",
    "lan",
    "local",
    "localdomain",
    "localhost",
    "svc",
    "test",
];

pub(super) fn check(recorder: &FindingRecorder<'_>, document: &CardDocument, card: &AgentCard) {
    let (evidence, source) = (&document.evidence, document.served_from.as_ref());
    let core = card
        .supported_interfaces
        .iter()
        .filter(|it| it.protocol_binding.parse::<duta_types::Binding>().is_ok());
    let addresses = Vec::from_iter(core.map(|it| (&it.url, interface_url(it, source))));
    if addresses.is_empty() {
        let all = [&CARD_INTERFACES, &CARD_OWN_ADDRESS, &CARD_PUBLIC_ADDRESS, &CARD_TLS];
        recorder.skip(&all, "the card has no interface on a core binding");
        if card.supported_interfaces.is_empty() {
            recorder.record(&CARD_INTERFACES, evidence, fail("it lists no interface"));
        }
        return;
    }
    let relative = addresses.iter().filter(|(_, url)| url.is_none());
    let relative = relative.map(|(stated, _)| format!("{} is no absolute HTTP URL", quote(stated)));
    recorder.record(&CARD_INTERFACES, evidence, none_of(BTreeSet::from_iter(relative)));

    let urls = Vec::from_iter(addresses.into_iter().filter_map(|(_, url)| url));
    let none_is = |is_wrong: &dyn Fn(&Url) -> bool, what: &str| -> CheckResult {
        assume!(!urls.is_empty(), "the card has no absolute address");
        let origins =
            urls.iter().filter(|url| is_wrong(url)).map(|url| url.origin().ascii_serialization());
        none_of(BTreeSet::from_iter(origins).into_iter().map(|origin| format!("{origin} {what}")))
    };
    let is_served_locally = source.is_none_or(is_loopback);
    recorder.evaluate(&CARD_OWN_ADDRESS, evidence, || {
        none_is(&is_unspecified, "is an address to listen on, and not one to call")?;
        none_is(
            &|url| is_loopback(url) && !is_served_locally,
            "leads each caller to its own machine",
        )
    });
    recorder.evaluate(&CARD_PUBLIC_ADDRESS, evidence, || {
        let is_local = is_served_locally && urls.iter().all(is_loopback);
        assume!(!is_local, "the agent is on this machine; check it again at its public address");
        none_is(&|url| !is_public(url), "cannot be reached from outside")
    });
    recorder.evaluate(&CARD_TLS, evidence, || {
        none_is(&|url| url.scheme() == "http" && !is_loopback(url), "is not encrypted")?;
        assume!(urls.iter().any(|url| url.scheme() == "https"), "the agent is on this machine");
        Ok(())
    });
}

fn is_unspecified(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.is_unspecified(),
        _ => false,
    }
}

fn is_public(url: &Url) -> bool {
    let zone = url.domain().map(|name| name.trim_end_matches('.').rsplit_once('.'));
    is_public_host(url)
        && zone.is_none_or(|it| it.is_some_and(|(_, zone)| !PRIVATE_ZONES.contains(&zone)))
}
