//! Which addresses are public and which are this machine. No I/O.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use url::{Host, Url};

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const SPECIAL_V4: [Ipv4Net; 14] = [
    v4(0, 0, 0, 8),       // this network
    v4(10, 0, 0, 8),      // private
    v4(100, 64, 0, 10),   // carrier-grade NAT
    v4(127, 0, 0, 8),     // loopback
    v4(169, 254, 0, 16),  // link-local, where clouds keep their metadata
    v4(172, 16, 0, 12),   // private
    v4(192, 0, 0, 24),    // protocol assignments
    v4(192, 0, 2, 24),    // documentation
    v4(192, 88, 99, 24),  // 6to4 relays
    v4(192, 168, 0, 16),  // private
    v4(198, 18, 0, 15),   // benchmarking
    v4(198, 51, 100, 24), // documentation
    v4(203, 0, 113, 24),  // documentation
    v4(224, 0, 0, 3),     // multicast, reserved and broadcast
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);

const SPECIAL_V6: [Ipv6Net; 3] = [
    v6(0x2001, 0, 23),     // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x3fff, 0, 20),     // documentation
];

/// `url` for a message or a log, without the parts that may hold a secret.
pub fn display_url(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

/// Whether `url` names this machine, as far as can be told without DNS.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => is_localhost(name),
        Some(Host::Ipv4(ip)) => is_this_machine(ip.into()),
        Some(Host::Ipv6(ip)) => is_this_machine(ip.into()),
        None => false,
    }
}

pub(crate) fn is_this_machine(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    // Dialling the unspecified address reaches this machine too.
    ip.is_loopback() || ip.is_unspecified()
}

/// Whether `url` may name a public address, as far as can be told without DNS.
pub fn is_public_host(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => !is_localhost(name),
        Some(Host::Ipv4(ip)) => is_public(ip.into()),
        Some(Host::Ipv6(ip)) => is_public(ip.into()),
        None => false,
    }
}

/// RFC 6761 keeps `localhost` and every name under it for loopback.
pub(crate) fn is_localhost(name: &str) -> bool {
    name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
}

pub(crate) fn is_public(ip: IpAddr) -> bool {
    match destination(ip) {
        IpAddr::V4(ip) => !SPECIAL_V4.iter().any(|net| net.contains(&ip)),
        IpAddr::V6(ip) => {
            GLOBAL_V6.contains(&ip) && !SPECIAL_V6.iter().any(|net| net.contains(&ip))
        }
    }
}

/// Where packets for `ip` end up: a mapped, NAT64 or 6to4 address stands for the one it embeds.
pub(crate) fn destination(ip: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = ip else { return ip };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => ip,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_public(expected: bool, addresses: &str) {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }

    #[test]
    fn special_ranges_are_not_public_and_their_neighbours_are() {
        assert_public(false, "0.0.0.0 10.255.255.255 100.64.0.1 127.9.9.9 169.254.169.254");
        assert_public(false, "172.31.0.1 192.0.0.8 192.168.0.1 198.19.0.1 224.0.0.1");
        assert_public(false, "255.255.255.255 :: ::1 fe80::1 fd00::1 fec0::1 ff02::1 2001:db8::1");
        assert_public(true, "9.255.255.255 11.0.0.0 100.128.0.0 172.32.0.0 223.255.255.255");
        assert_public(true, "2001:200::1 2a00::1");
    }

    #[test]
    fn an_address_that_embeds_another_counts_as_that_one() {
        assert_public(false, "::ffff:127.0.0.1 64:ff9b::10.0.0.1 2002:a9fe:a9fe::1");
        assert_public(true, "::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::1");
        // Compatible, local NAT64 and Teredo addresses lead nowhere that can be known from here.
        assert_public(false, "::11.0.0.1 64:ff9b:1::11.0.0.1 2001:0:b00:1::1");
    }

    #[test]
    fn every_spelling_of_loopback_is_loopback() {
        let loopback = |host| is_loopback(&format!("http://{host}/").parse().unwrap());
        for host in ["LOCALHOST.", "a.localhost", "127.1", "0x7f000001", "[::1]", "0.0.0.0"] {
            assert!(loopback(host), "{host}");
        }
        assert!(!loopback("localhost.example") && !loopback("notlocalhost"));
    }
}
