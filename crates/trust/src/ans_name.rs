//! The name of an agent in the Agent Name Service.

/// The host that a certificate names: its first DNS name, or else that of an ANS name among its URIs.
pub fn certificate_host<'a>(
    dns_names: impl Iterator<Item = &'a str>,
    uris: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    dns_names.chain(uris.into_iter().filter_map(ans_host)).next().map(str::to_ascii_lowercase)
}

/// The host in a name like `ans://v1.0.0.agent.example.com`.
pub fn ans_host(name: &str) -> Option<&str> {
    let [major, minor, patch, host] = *Vec::from_iter(name.strip_prefix("ans://v")?.splitn(4, '.'))
    else {
        return None;
    };
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let is_version = [major, minor, patch].iter().all(|number| number.parse::<u32>().is_ok());
    (is_version && host.split('.').all(is_label)).then_some(host)
}
