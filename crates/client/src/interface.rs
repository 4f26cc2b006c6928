//! Choosing among a card's interfaces, and how far the chosen one is trusted. No I/O.

use std::collections::BTreeSet;

use duta_net::{UrlSource, is_loopback};
use duta_types::{AgentCard, AgentInterface, Binding, Error, ErrorKind, Version, VersionExt};
use url::Url;

use crate::wire::Wire;
use crate::{ClientError, ClientErrorKind, invalid_option};

/// A card may list any number of interfaces, and each may cost a connection's timeout.
const MAX_INTERFACES: usize = 16;

/// The bindings and the version that the user asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct InterfacePreferences {
    pub(crate) bindings: Vec<Binding>,
    pub(crate) version: Option<Version>,
}

impl InterfacePreferences {
    pub(crate) fn warn_unless_met(&self, chosen: &AgentInterface) {
        let Some((binding, version)) = chosen.wire() else { return };
        if !self.bindings.is_empty() && !self.bindings.contains(&binding) {
            let wanted: Vec<_> = self.bindings.iter().map(Binding::to_string).collect();
            let wanted = wanted.join(" or ");
            tracing::warn!("the card has no {wanted} {version} to call; using {binding} instead");
        }
    }
}

pub(crate) struct SelectedInterface {
    pub(crate) interface: AgentInterface,
    pub(crate) wire: Wire,
    pub(crate) url: Url,
    pub(crate) url_source: UrlSource,
}

/// The origins that the user named, and where the card came from.
#[derive(Clone, Debug)]
pub(crate) struct TrustedOrigins {
    /// `None` for a card in a file, whose interfaces count as named by the user.
    named: Option<Url>,
    served_from: Option<Url>,
    trusted: Vec<Url>,
}

impl TrustedOrigins {
    pub(crate) fn new(named: Option<&Url>, trusted: &[String]) -> Result<Self, ClientError> {
        let trusted = trusted.iter().map(|origin| {
            Url::parse(origin).ok().filter(is_http).ok_or_else(|| {
                let example = "write it like https://agents.example.com";
                invalid_option(format!("{origin:?} is not an origin to trust; {example}"))
            })
        });
        let trusted = trusted.collect::<Result<_, _>>()?;
        Ok(Self { named: named.cloned(), served_from: None, trusted })
    }

    pub(crate) fn served_from(self, served_from: Option<Url>) -> Self {
        Self { served_from, ..self }
    }

    /// Where the card came from, and how far that address is trusted.
    pub(crate) fn source(&self) -> Option<(&Url, UrlSource)> {
        let (named, served_from) = self.named.as_ref().zip(self.served_from.as_ref())?;
        let is_named = same_origin(named, served_from);
        Some((served_from, if is_named { UrlSource::Operator } else { UrlSource::Untrusted }))
    }

    /// The origins of the card, and of each interface that could be called.
    pub(crate) fn of_card(&self, card: &AgentCard) -> BTreeSet<String> {
        let supported = ranked(card, &InterfacePreferences::default()).into_iter();
        let urls = supported.filter_map(|(it, wire)| Some(self.admit(it, wire, false).ok()?.url));
        urls.chain(self.served_from.clone()).map(|url| url.origin().ascii_serialization()).collect()
    }

    /// The interfaces that both sides speak, the best first, each admitted or refused.
    pub(crate) fn rank(
        &self,
        card: &AgentCard,
        wanted: &InterfacePreferences,
        has_secret: bool,
    ) -> Vec<Result<SelectedInterface, ClientError>> {
        let ranked = ranked(card, wanted).into_iter().take(MAX_INTERFACES);
        ranked.map(|(interface, wire)| self.admit(interface, wire, has_secret)).collect()
    }

    pub(crate) fn admit(
        &self,
        interface: &AgentInterface,
        wire: Wire,
        has_secret: bool,
    ) -> Result<SelectedInterface, ClientError> {
        let stated = wire.url(&interface.url, self.served_from.as_ref());
        let url = Url::options().base_url(self.served_from.as_ref()).parse(&stated);
        let url = url.ok().filter(|url| is_http(url) && !interface.url.is_empty());
        let url = url.ok_or_else(|| {
            let message = format!("the card's interface {:?} is not an HTTP URL", interface.url);
            ClientError::new(ClientErrorKind::InvalidCard, message)
        })?;
        let is_named = self.named.as_ref().is_none_or(|named| same_origin(named, &url))
            || self.trusted.iter().any(|trusted| same_origin(trusted, &url));
        if has_secret && !is_named {
            let message = format!(
                "the card points to {}, which the credentials were not given for",
                url.origin().ascii_serialization()
            );
            return Err(ClientError::new(ClientErrorKind::UntrustedOrigin, message));
        }
        // A card that a redirect brought from another host cannot speak for the host that the user named.
        let own_host = self.named.iter().chain(&self.served_from).all(|at| same_host(at, &url));
        let url_source =
            if is_named || own_host { UrlSource::Operator } else { UrlSource::Untrusted };
        Ok(SelectedInterface { interface: interface.clone(), wire, url, url_source })
    }
}

/// By the rank of the version, then the user's order of bindings, then the card's.
fn ranked<'a>(
    card: &'a AgentCard,
    wanted: &InterfacePreferences,
) -> Vec<(&'a AgentInterface, Wire)> {
    let mut supported: Vec<_> = (card.supported_interfaces.iter())
        .filter_map(|interface| Some((interface, Wire::of(interface)?)))
        .filter(|(_, wire)| wanted.version.is_none_or(|version| version == wire.version))
        .collect();
    supported.sort_by_key(|(_, wire)| {
        let preferred = wanted.bindings.iter().position(|binding| *binding == wire.binding);
        (wire.version.rank(), preferred.unwrap_or(usize::MAX))
    });
    supported
}

pub(crate) fn nothing_in_common(card: &AgentCard, wanted: &InterfacePreferences) -> ClientError {
    let interfaces = || card.supported_interfaces.iter();
    let offered = interfaces().map(|it| format!("{} {}", it.protocol_binding, it.protocol_version));
    let offered = offered.collect::<Vec<_>>().join(", ");
    let supported = "JSONRPC, HTTP+JSON and GRPC, each in 1.0, 1.1 and 0.3";
    let message = match wanted.version {
        Some(version) if interfaces().any(|interface| Wire::of(interface).is_some()) => {
            format!("the agent cannot be called in A2A {version}; its card offers {offered}")
        }
        _ => format!("the card offers {offered}, and this client speaks {supported}"),
    };
    let known = |it: &AgentInterface| it.protocol_version.parse::<Version>().ok();
    let fits = |version| wanted.version.is_none_or(|wanted| wanted == version);
    if interfaces().filter_map(known).any(fits) {
        return ClientError::new(ClientErrorKind::NoInterface, message);
    }
    Error::new(ErrorKind::VersionNotSupported, message).into()
}

pub(crate) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(crate) fn same_host(a: &Url, b: &Url) -> bool {
    a.host() == b.host() || (is_loopback(a) && is_loopback(b))
}

fn same_origin(a: &Url, b: &Url) -> bool {
    same_host(a, b)
        && a.scheme() == b.scheme()
        && a.port_or_known_default() == b.port_or_known_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How `interface` may be dialled, and whether it may have credentials.
    fn policy_for(named: &str, served_from: &str, interface: &str) -> (UrlSource, bool) {
        let origins = TrustedOrigins::new(Some(&named.parse().unwrap()), &[]).unwrap();
        let origins = origins.served_from(Some(served_from.parse().unwrap()));
        let interface = AgentInterface::new(interface, Binding::JsonRpc, Version::V1_0);
        let admit =
            |has_secret| origins.admit(&interface, Wire::of(&interface).unwrap(), has_secret);
        (admit(false).unwrap().url_source, admit(true).is_ok())
    }

    #[test]
    fn dialling_is_trusted_by_host_and_credentials_by_origin() {
        let (a, b) = ("https://a.example/", "https://b.example/");
        assert_eq!(policy_for(a, a, "https://A.example:443/rpc"), (UrlSource::Operator, true));
        assert_eq!(policy_for(a, a, "/rpc"), (UrlSource::Operator, true));
        assert_eq!(policy_for(a, a, "https://a.example:8443/"), (UrlSource::Operator, false));
        assert_eq!(policy_for(a, a, "http://a.example:443/"), (UrlSource::Operator, false));
        assert_eq!(policy_for(a, a, "https://a.example@b.example/"), (UrlSource::Untrusted, false));
        assert_eq!(policy_for(a, a, "http://localhost/"), (UrlSource::Untrusted, false));
        assert_eq!(policy_for(a, b, b), (UrlSource::Untrusted, false));
    }

    #[test]
    fn loopback_names_are_one_host_only_in_a_card_from_loopback() {
        let (local, remote) = ("http://localhost:1/", "https://b.example/");
        assert_eq!(policy_for(local, local, "http://127.0.0.1:1/"), (UrlSource::Operator, true));
        assert_eq!(policy_for(local, local, "http://[::1]:2/"), (UrlSource::Operator, false));
        assert_eq!(policy_for(local, remote, "http://127.0.0.1:2/"), (UrlSource::Untrusted, false));
    }
}
