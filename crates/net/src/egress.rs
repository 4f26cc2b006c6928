//! The private targets that untrusted URLs may name. No I/O.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use url::Host;

use crate::address::{destination, is_localhost, is_public};

/// The rule that leaves it to a proxy to refuse the private addresses that only it can see.
const TRUST_PROXY: &str = "proxy:*";

/// An allow list. The default is empty, and admits public addresses only.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Egress {
    rules: Vec<EgressRule>,
}

impl Egress {
    /// A list of these rules.
    pub fn new(rules: impl IntoIterator<Item = EgressRule>) -> Self {
        Self { rules: rules.into_iter().collect() }
    }

    /// Whether `host` may be dialled, as far as can be told without DNS.
    pub(crate) fn admits_host(&self, host: &Host<&str>, port: u16) -> bool {
        let admits = |ip: IpAddr| self.admits(ip, Some(port));
        match *host {
            Host::Ipv4(ip) => admits(ip.into()),
            Host::Ipv6(ip) => admits(ip.into()),
            Host::Domain(name) if is_localhost(name) => {
                self.allows_name(name, port)
                    || admits(Ipv4Addr::LOCALHOST.into())
                    || admits(Ipv6Addr::LOCALHOST.into())
            }
            Host::Domain(_) => true,
        }
    }

    /// Whether `ip` may be dialled. A `port` of `None` is one that no rule mentions.
    pub(crate) fn admits(&self, ip: IpAddr, port: Option<u16>) -> bool {
        let holds = |net: &IpNet| net.contains(&ip) || net.contains(&destination(ip));
        is_public(ip)
            || self
                .targets_on(port)
                .any(|target| matches!(target, EgressTarget::Net(net) if holds(net)))
    }

    /// Whether a rule allows this name, whatever it resolves to.
    pub(crate) fn allows_name(&self, name: &str, port: u16) -> bool {
        let name = name.trim_end_matches('.');
        self.targets_on(Some(port))
            .any(|target| matches!(target, EgressTarget::Name(known) if known == name))
    }

    /// Whether a proxy may be given a name whose address cannot be checked or kept to.
    pub(crate) fn trusts_proxy(&self) -> bool {
        self.rules.iter().any(|rule| rule.target == EgressTarget::Proxy)
    }

    pub(crate) fn mentions_port(&self, port: u16) -> bool {
        self.rules.iter().any(|rule| rule.port == Some(port))
    }

    fn targets_on(&self, port: Option<u16>) -> impl Iterator<Item = &EgressTarget> {
        let rules = self.rules.iter().filter(move |rule| rule.port.is_none() || rule.port == port);
        rules.map(|rule| &rule.target)
    }
}

impl FromIterator<EgressRule> for Egress {
    fn from_iter<I: IntoIterator<Item = EgressRule>>(rules: I) -> Self {
        Self::new(rules)
    }
}

/// One entry of an allow list, parsed from `HOST`, `HOST:PORT`, a CIDR block or `proxy:*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EgressRule {
    target: EgressTarget,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum EgressTarget {
    Name(String),
    Net(IpNet),
    Proxy,
}

impl fmt::Display for EgressRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.target, self.port) {
            (EgressTarget::Proxy, _) => f.write_str(TRUST_PROXY),
            (EgressTarget::Name(name), None) => f.write_str(name),
            (EgressTarget::Name(name), Some(port)) => write!(f, "{name}:{port}"),
            (EgressTarget::Net(net), None) => net.fmt(f),
            (EgressTarget::Net(net), Some(port)) => SocketAddr::new(net.addr(), port).fmt(f),
        }
    }
}

/// Why a text is not an [`EgressRule`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}; write HOST, HOST:PORT or a CIDR block, such as 10.1.2.3:8443 or 10.0.0.0/8")]
pub struct EgressRuleError(&'static str);

impl FromStr for EgressRule {
    type Err = EgressRuleError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(net) = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            return Ok(Self { target: EgressTarget::Net(net), port: None });
        }
        if text == TRUST_PROXY {
            return Ok(Self { target: EgressTarget::Proxy, port: None });
        }
        if text.contains("://") {
            return Err(EgressRuleError("a rule is not a URL"));
        }
        if text.contains('/') {
            return Err(EgressRuleError("this is not a valid CIDR block"));
        }
        if text.contains('*') {
            return Err(EgressRuleError("a rule has no wildcards"));
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => match port.parse() {
                Ok(port @ 1..) => (host, Some(port)),
                _ => return Err(EgressRuleError("the port must be from 1 to 65535")),
            },
            _ => (text, None),
        };
        let target = match Host::parse(host) {
            Ok(Host::Domain(name)) => EgressTarget::Name(name.trim_end_matches('.').to_owned()),
            Ok(Host::Ipv4(ip)) => EgressTarget::Net(IpAddr::from(ip).into()),
            Ok(Host::Ipv6(ip)) => EgressTarget::Net(IpAddr::from(ip).into()),
            Err(_) => return Err(EgressRuleError("this is not a valid host")),
        };
        Ok(Self { target, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(rule: &str, host: &str, port: u16) -> bool {
        let url: url::Url = format!("http://{host}/").parse().unwrap();
        Egress::new([rule.parse().unwrap()]).admits_host(&url.host().unwrap(), port)
    }

    #[test]
    fn a_rule_admits_its_own_hosts_and_ports_only() {
        assert!(admits("10.1.2.3:8443", "10.1.2.3", 8443));
        assert!(!admits("10.1.2.3:8443", "10.1.2.3", 22));
        assert!(!admits("10.1.2.3:8443", "10.1.2.4", 8443));
        assert!(admits("10.0.0.0/8", "10.9.9.9", 22));
        assert!(admits("10.0.0.0/8", "[::ffff:10.9.9.9]", 22));
        assert!(!admits("10.0.0.0/8", "192.168.0.1", 22));
        assert!(admits("fd00::1", "[fd00::1]", 80) && admits("[fd00::1]", "[fd00::1]", 80));
        assert!(
            admits("[fd00::1]:81", "[fd00::1]", 81) && !admits("[fd00::1]:81", "[fd00::1]", 80)
        );
        assert!(
            admits("LocalHost.:81", "localhost", 81) && !admits("localhost:81", "localhost", 80)
        );
        assert!(admits("127.0.0.1", "localhost", 80) && !admits("10.0.0.0/8", "localhost", 80));
    }

    #[test]
    fn a_wrong_rule_says_what_is_wrong() {
        for (text, why) in [
            ("http://db", "not a URL"),
            ("10.0.0.0/33", "CIDR block;"),
            ("*.corp", "wildcards"),
            ("db:0", "port"),
            ("db:http", "port"),
            ("", "valid host"),
            ("a b", "valid host"),
        ] {
            let error = text.parse::<EgressRule>().unwrap_err().to_string();
            assert!(error.contains(why), "{text:?}: {error}");
        }
    }
}
