//! Makes the links to a source's internal address relative.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use duta_net::is_public_host;
use url::{Host, Url};

/// The last labels of names that only a private network resolves.
const PRIVATE_SUFFIXES: [&str; 7] =
    [".internal", ".local", ".localdomain", ".svc", ".lan", ".corp", ".home.arpa"];

const LOOPBACK_SPELLINGS: [&str; 4] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

/// How a colon and a slash are written: plainly, in JSON's escapes, in JSON that is inside a JSON
/// string, and in a query.
const SEPARATORS: [(&str, &str); 7] = [
    (":", "/"),
    (":", r"\/"),
    (":", r"\\\/"),
    (":", r"\\/"),
    (":", r"\u002F"),
    (":", r"\u002f"),
    ("%3A", "%2F"),
];

/// The origin of an API or an MCP server that outsiders cannot reach, and must not learn.
#[derive(Debug)]
pub struct InternalAddress {
    host: Host,
    /// `None` for the default port of HTTP or HTTPS.
    port: Option<u16>,
    /// Text with none of these has no link to the address.
    needles: Vec<String>,
}

impl InternalAddress {
    /// The origin of `url`, if its host is private, loopback or a bare name.
    pub fn of(url: &Url) -> Option<Self> {
        let is_private_name = url.domain().map(|it| it.trim_end_matches('.')).is_some_and(|name| {
            !name.contains('.') || PRIVATE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        });
        let host = url.host().filter(|_| is_private_name || !is_public_host(url))?.to_owned();
        let needles = match url.port() {
            Some(port) => vec![port.to_string()],
            None if is_loopback(&host) => LOOPBACK_SPELLINGS
                .map(str::to_owned)
                .into_iter()
                .chain([host.to_string()])
                .collect(),
            None => vec![host.to_string()],
        };
        Some(Self { host, port: url.port(), needles })
    }

    /// `text` with each link to this address cut down to its path. JSON stays valid.
    pub(super) fn strip<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.needles.iter().any(|needle| text.contains(needle)) {
            return text.into();
        }
        let (mut out, mut copied) = (String::new(), 0);
        for (at, _) in text.match_indices("http") {
            let Some((rest, slash)) = self.after_origin(&text[at..]).filter(|_| at >= copied)
            else {
                continue;
            };
            out.push_str(&text[copied..at]);
            match rest.strip_prefix(slash) {
                None => out.push_str(slash),
                // Two slashes at the start would be read back as a host.
                Some(path) if path.starts_with(slash) => out.extend([slash, "."]),
                Some(_) => {}
            }
            copied = text.len() - rest.len();
        }
        if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
    }

    /// If `text` starts with this origin: what follows it, and how its slashes are written.
    fn after_origin<'a>(&self, text: &'a str) -> Option<(&'a str, &'static str)> {
        /// A host's name has at most 253 bytes, and a user may come before it.
        const MAX_AUTHORITY_BYTES: usize = 512;
        let rest = text.strip_prefix("https").or(text.strip_prefix("http"))?;
        let (rest, colon, slash) = SEPARATORS.into_iter().find_map(|(colon, slash)| {
            Some((
                rest.strip_prefix(colon)?.strip_prefix(slash)?.strip_prefix(slash)?,
                colon,
                slash,
            ))
        })?;
        let mut end = if rest.starts_with('[') {
            rest.bytes().take(48).position(|it| it == b']')? + 1
        } else {
            0
        };
        while end < MAX_AUTHORITY_BYTES {
            end += match rest.as_bytes().get(end) {
                Some(byte) if byte.is_ascii_alphanumeric() || b"-._:@".contains(byte) => 1,
                _ if rest[end..].starts_with(colon) => colon.len(),
                _ => break,
            };
        }
        // A sentence may end with the link.
        let authority = rest[..end].trim_end_matches(['.', ':']);
        let url = Url::parse(&format!("http://{}", authority.replace(colon, ":"))).ok()?;
        let (host, port) = (url.host()?.to_owned(), url.port().filter(|port| *port != 443));
        // A server that does not know its own name links to itself as `localhost`.
        let is_own = host == self.host || is_loopback(&host);
        let own_port = self.port.filter(|port| !matches!(port, 80 | 443));
        (is_own && port == own_port).then(|| (&rest[authority.len()..], slash))
    }
}

fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(ip) => ip.is_loopback() || *ip == Ipv4Addr::UNSPECIFIED,
        Host::Ipv6(ip) => ip.is_loopback() || ip.is_unspecified(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str) -> Option<InternalAddress> {
        InternalAddress::of(&url.parse().unwrap())
    }

    #[test]
    fn each_usual_spelling_of_the_origin_is_cut_off() {
        let own = address("http://127.0.0.1:3000/api").unwrap();
        for (link, left) in [
            ("http://127.0.0.1:3000/a?b", "/a?b"),
            ("see https://LocalHost:3000.", "see /."),
            (r#""http:\/\/[::1]:3000\/é""#, r#""\/é""#),
            ("http://me:pw@localhost:3000//host", "/.//host"),
            ("?to=http%3A%2F%2Flocalhost%3A3000%2Fa", "?to=%2Fa"),
        ] {
            assert_eq!(own.strip(link), left);
        }
        let named = address("http://gitea/").unwrap();
        assert_eq!(named.strip("http://gitea:80/a https://gitea.com/b"), "/a https://gitea.com/b");
    }

    #[test]
    fn other_addresses_are_left_alone() {
        let own = address("http://127.0.0.1:3000").unwrap();
        for text in ["http://127.0.0.1:30001/", "http://example.com:3000/", "http 3000 http://[é"]
        {
            assert_eq!(own.strip(text), text);
        }
        assert!(address("https://api.example.com").is_none());
        assert!(address("http://git.tools.svc.cluster.local").is_some());
    }
}
