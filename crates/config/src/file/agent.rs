//! The tables of one agent: `[agents.NAME]`, its `sources` and its `skills`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use duta_trust::wimse::WorkloadProof;
use duta_trust::{CallExpression, Rule};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::ans::AnsTable;
use super::job::JobTable;
use super::oauth::OAuthTable;
use super::payments::{Ap2Table, CheckoutTable, Price};
use super::set::SetFields;
use super::values::{
    AbsoluteUrl, Amount, ApprovalRule, CommandWords, Count, McpAddress, Parsed, TimeSpan,
    UpstreamAddress,
};

/// One agent.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentTable {
    /// The name on its card.
    pub(crate) name: Option<String>,
    /// What it does.
    pub(crate) description: Option<String>,
    /// Its own version.
    pub(crate) version: Option<String>,
    /// Where people read about it.
    pub(crate) documentation_url: Option<Parsed<AbsoluteUrl>>,
    /// Who runs it.
    pub(crate) provider: Option<ProviderTable>,
    /// Whether its card and list of tools name every skill, or lead to a search for them.
    #[schemars(with = "Option<ListingForm>")]
    pub(crate) listing: Option<Spanned<ListingForm>>,
    /// Whether anonymous callers may use its read-only skills, or its upstream.
    pub(crate) public: Option<bool>,
    /// A caller needs all of these, for any of its skills.
    pub(crate) scopes: Vec<String>,
    /// A CEL rule that each call must meet.
    pub(crate) allow: Option<Parsed<Rule>>,
    /// `true`, or a CEL rule for when a person must agree first.
    pub(crate) approval: Option<ApprovalRule>,
    /// What a call counts against budgets, like "0.10 USD".
    #[schemars(with = "Option<Amount>")]
    pub(crate) cost: Option<Spanned<Amount>>,
    /// Selling within AP2 mandates.
    #[schemars(with = "Option<CheckoutTable>")]
    pub(crate) checkout: Option<Spanned<CheckoutTable>>,
    /// Whether it answers AIP at `/NAME/aip`.
    pub(crate) aip: bool,
    /// Its `senderId` in AIP, which is its identity code if it has one. By default its name.
    pub(crate) aip_id: Option<String>,
    /// Where its skills come from.
    #[schemars(with = "Vec<SourceTable>")]
    pub sources: Vec<Spanned<SourceTable>>,
    /// Settings of skills, by id or by selector. An exact id publishes a skill with effects.
    #[schemars(with = "BTreeMap<String, SkillTable>")]
    pub(crate) skills: BTreeMap<Spanned<String>, SkillTable>,
}

/// "auto" is compact past 128 skills.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ListingForm {
    Auto,
    Full,
    Compact,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProviderTable {
    /// The organisation's name.
    pub(crate) organization: String,
    /// Its website.
    pub(crate) url: Parsed<AbsoluteUrl>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SigningTable {
    /// The origin that serves the key directory.
    pub(crate) agent: String,
    /// A PEM file with an Ed25519 key.
    pub(crate) key: PathBuf,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WimseTable {
    /// The file of the workload identity token.
    pub(crate) token: PathBuf,
    /// The file of its private key, in PEM or as a JWK.
    pub(crate) key: PathBuf,
    /// How the key is proved: "signature" or "token". By default "signature".
    #[schemars(with = "Option<String>")]
    pub(crate) proof: Option<Parsed<WorkloadProof>>,
}

/// It has one of `openapi`, `mcp`, `exec`, `upstream`, `ucp` and `echo`, and the keys that go with that.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SourceTable {
    /// An OpenAPI document's file or URL.
    pub openapi: Option<String>,
    /// An MCP server's URL, or the command that starts it.
    pub mcp: Option<McpAddress>,
    /// A command, which is run without a shell.
    pub exec: Option<CommandWords>,
    /// An A2A agent's URL, or a contact's name.
    pub upstream: Option<Parsed<UpstreamAddress>>,
    /// A UCP merchant's origin, or the URL of its profile.
    pub(crate) ucp: Option<Parsed<AbsoluteUrl>>,
    /// A skill that repeats what it is sent.
    pub echo: bool,

    /// Where the API is, in place of its document's servers or its UCP profile's endpoint.
    pub base_url: Option<Parsed<AbsoluteUrl>>,
    /// Sent with each call. They count as credentials.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(crate) headers: BTreeMap<Spanned<String>, String>,
    /// Headers whose values are CEL expressions over `caller`, like "caller.subject".
    #[schemars(with = "BTreeMap<String, String>")]
    pub(crate) caller_headers: BTreeMap<Spanned<String>, Parsed<CallExpression>>,
    /// Each caller's own credential, by an API key's name or "ISSUER#SUBJECT". Any other caller is refused.
    #[schemars(with = "Option<BTreeMap<String, CallerTable>>")]
    pub(crate) callers: Option<BTreeMap<Spanned<String>, CallerTable>>,
    /// Whether every operation or tool with effects is published.
    pub allow_writes: Option<bool>,
    /// Ids and selectors, like "tag:issue". No other operation or tool is published.
    #[schemars(with = "Option<Vec<String>>")]
    pub include: Option<Vec<Spanned<String>>>,
    /// Ids and selectors of the operations or tools that are never published.
    #[schemars(with = "Vec<String>")]
    pub exclude: Vec<Spanned<String>>,
    /// Put before each skill's id.
    pub(crate) prefix: Option<String>,
    /// Whether each caller and context gets an MCP session of its own.
    pub(crate) stateful: Option<bool>,
    /// Whether an MCP server's next process is started before its caller is known. By default true.
    pub(crate) spare: Option<bool>,
    /// A PEM file of more CAs to trust.
    pub(crate) ca_cert: Option<PathBuf>,
    /// Whether the upstream's URL is that of an AIP agent's `rpc` method.
    pub(crate) aip: bool,
    /// A PEM file of the certificate and the key that an upstream is shown.
    pub(crate) client_cert: Option<PathBuf>,
    /// Signs each request to an upstream.
    pub(crate) signing: Option<SigningTable>,
    /// The thumbprint of the key that must have signed an upstream's card.
    pub(crate) card_key: Option<String>,
    /// What an upstream's certificate must show in ANS.
    pub(crate) ans: Option<AnsTable>,
    /// AP2 mandates for a UCP merchant's checkouts.
    pub(crate) ap2: Option<Ap2Table>,
    /// Signs in with a workload identity.
    pub(crate) wimse: Option<WimseTable>,
    /// Gets tokens for the calls.
    pub(crate) oauth: Option<OAuthTable>,
    /// The calls that are made at once. Others wait in a queue that is fair between callers. By default 256.
    pub(crate) max_calls: Option<Count>,
    /// How long it may be silent in a call, and how long a call may be queued. By default a read ends after 2 min of silence.
    pub(crate) timeout: Option<TimeSpan>,

    /// The id of a command's or an echo's skill.
    pub(crate) skill: Option<String>,
    /// Whether a command or an upstream changes nothing.
    pub read_only: Option<bool>,
    /// More of a command's environment. It counts as credentials.
    pub(crate) env: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CallerTable {
    /// Sent with this caller's calls, over the source's.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(crate) headers: BTreeMap<Spanned<String>, String>,
    /// For a command: this caller's variables, over the source's.
    pub(crate) env: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SkillTable {
    /// Whether it changes nothing, and so is safe to run again.
    pub(crate) read_only: Option<bool>,
    /// Whether anonymous callers may use it.
    pub(crate) public: Option<bool>,
    /// Whether it is offered at all. A selector publishes skills with effects only if this is true.
    pub(crate) publish: Option<bool>,
    /// A caller needs all of these.
    pub(crate) scopes: Vec<String>,
    /// A CEL rule that each call must meet.
    pub(crate) allow: Option<Parsed<Rule>>,
    /// `true`, or a CEL rule for when a person must agree first.
    pub(crate) approval: Option<ApprovalRule>,
    /// What a call counts against budgets, like "0.10 USD".
    #[schemars(with = "Option<Amount>")]
    pub(crate) cost: Option<Spanned<Amount>>,
    /// What a call costs by x402, in the asset's smallest unit.
    #[schemars(with = "Option<Price>")]
    pub(crate) price: Option<Spanned<Price>>,
    /// The id that callers know it by.
    #[schemars(with = "Option<String>")]
    pub(crate) id: Option<Spanned<String>>,
    /// Inputs that callers may not choose. A string is CEL, like "caller.subject" or "'acme'".
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    pub(crate) set: Option<Spanned<SetFields>>,
    /// Fields of its results that are never stored or shown, like "user.email".
    #[schemars(with = "Option<Vec<String>>")]
    pub(crate) hide: Option<Spanned<Vec<String>>>,
    /// The fields that its results show, unless the caller asks for others.
    #[schemars(with = "Option<Vec<String>>")]
    pub(crate) fields: Option<Spanned<Vec<String>>>,
    /// Its name on the card.
    pub(crate) name: Option<String>,
    /// Its description on the card.
    pub(crate) description: Option<String>,
    /// More words that a search finds it by. Those of all matching tables count.
    pub(crate) keywords: Vec<String>,
    /// The input that its examples show.
    #[schemars(with = "Option<serde_json::Value>")]
    pub(crate) example: Option<Spanned<serde_json::Value>>,
    /// A link for the end of each result. `{field}` is a value of the input.
    #[schemars(with = "Option<String>")]
    pub(crate) continue_url: Option<Spanned<String>>,
    /// How long its source may be silent in a call, in place of the source's own `timeout`.
    #[schemars(with = "Option<TimeSpan>")]
    pub(crate) timeout: Option<Spanned<TimeSpan>>,
    /// How to follow the jobs that its operation starts.
    #[schemars(with = "Option<JobTable>")]
    pub(crate) job: Option<Spanned<JobTable>>,
}

impl AgentTable {
    /// An agent with this source and no other setting.
    pub fn with_source(source: Spanned<SourceTable>) -> Self {
        Self { sources: vec![source], ..Self::default() }
    }
}
