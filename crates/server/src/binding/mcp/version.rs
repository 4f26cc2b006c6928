//! The versions of MCP that are served.

/// A version of MCP. Versions are dates, so they sort as text.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct McpVersion(pub(super) &'static str);

pub(super) const STATELESS: McpVersion = McpVersion("2026-07-28");
pub(super) const LAST_WITH_HANDSHAKE: McpVersion = McpVersion("2025-11-25");
const FIRST_WITH_LINKS: McpVersion = McpVersion("2025-06-18");
/// This version had no version header, so a request without that header is read as this version.
pub(super) const OLDEST: McpVersion = McpVersion("2025-03-26");
pub(super) const VERSIONS: [McpVersion; 4] =
    [STATELESS, LAST_WITH_HANDSHAKE, FIRST_WITH_LINKS, OLDEST];

impl McpVersion {
    pub(super) fn named(name: &str) -> Option<Self> {
        VERSIONS.into_iter().find(|version| version.0 == name)
    }

    /// Whether each request carries what older versions send once, in `initialize`.
    pub(super) fn is_stateless(self) -> bool {
        self >= STATELESS
    }

    pub(super) fn has_links(self) -> bool {
        self >= FIRST_WITH_LINKS
    }
}

/// The version to answer `initialize` with.
pub(super) fn negotiate(wanted: Option<&str>) -> &'static str {
    let known = wanted.and_then(McpVersion::named).filter(|version| !version.is_stateless());
    known.unwrap_or(LAST_WITH_HANDSHAKE).0
}
