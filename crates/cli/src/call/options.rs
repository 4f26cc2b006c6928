//! The flags that every client command takes.
//!
//! Values stay text here, since each may come from a variable or a file instead.

use std::sync::LazyLock;

#[derive(clap::Args, Default)]
#[command(after_help = "Each option from --agent-card on, but for --stream, can also be set as \
    a variable such as A2ACLI_AGENT_CARD: in the environment, in a .env file here or above, or in \
    ~/.config/a2a-cli/.env.")]
pub(crate) struct ClientFlags {
    /// The agent: a contact, a host, an origin, the URL of the agent or of its card, or a card's file
    #[arg(short, long, value_name = "AGENT", help_heading = "Agent")]
    pub(super) agent_card: Option<String>,
    /// The protocol version: 1.0, 0.3, or the draft 1.1 [default: 1.0]
    #[arg(long, value_name = "VERSION", help_heading = "Agent")]
    pub(super) a2a_version: Option<String>,
    /// Prefer this binding, JSONRPC, HTTP+JSON or GRPC; repeatable [default: the card's first]
    #[arg(long, value_name = "BINDING", help_heading = "Agent")]
    pub(super) transport: Vec<String>,
    /// Send a service parameter as a header; repeatable
    #[arg(long, value_name = "NAME:VALUE", help_heading = "Agent")]
    pub(super) svc_param: Vec<String>,
    /// Ask the agent to activate this extension; repeatable
    #[arg(long, value_name = "URI", help_heading = "Agent")]
    pub(super) extension: Vec<String>,
    /// Read this dotenv file in place of the nearest .env
    #[arg(long, value_name = "FILE", help_heading = "Agent")]
    pub(super) config: Option<String>,

    /// The task to continue or to act on
    #[arg(long, value_name = "ID", help_heading = "Task")]
    pub(super) task_id: Option<String>,
    /// The context to send in, or to list
    #[arg(long, value_name = "ID", help_heading = "Task")]
    pub(super) context_id: Option<String>,
    /// The request's metadata, as a JSON object
    #[arg(long, value_name = "JSON", help_heading = "Task")]
    pub(super) metadata: Option<String>,
    /// Return as soon as the task exists
    #[arg(long = "async", aliases = ["return-immediately", "no-wait"], help_heading = "Task")]
    #[arg(conflicts_with_all = ["wait", "stream"])]
    pub(super) no_wait: bool,
    /// Wait until the task has ended or paused, as send does by default
    #[arg(long, alias = "watch", help_heading = "Task")]
    pub(super) wait: bool,
    /// The time between polls [default: from 10ms up to 2s]
    #[arg(long, value_name = "DURATION", help_heading = "Task")]
    pub(super) poll_interval: Option<String>,
    /// Give up after this long, such as 30s or 5m; the task goes on [default: never]
    #[arg(long, value_name = "DURATION", help_heading = "Task")]
    pub(super) timeout: Option<String>,

    /// The format, text or json [default: text]
    #[arg(short, long, value_name = "FORMAT", help_heading = "Output")]
    pub(super) output: Option<String>,
    /// Print events as they happen; with -o json, one object a line
    #[arg(long, help_heading = "Output")]
    pub(super) stream: bool,
    /// Show every part on its own, with metadata and history
    #[arg(long, help_heading = "Output")]
    pub(super) verbose: bool,
    /// Log requests and replies to stderr, without credentials
    #[arg(long, help_heading = "Output")]
    pub(super) debug: bool,

    /// Sign in with a bearer token
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true, help_heading = "Security")]
    pub(super) bearer: Option<String>,
    /// Sign in with an API key, sent where the card says
    #[arg(long, value_name = "KEY", allow_hyphen_values = true, help_heading = "Security")]
    pub(super) api_key: Option<String>,
    /// Sign in by mutual TLS, with the certificate in this PEM file
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub(super) client_cert: Option<String>,
    /// The PEM file of that certificate's key [default: the same file]
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub(super) client_key: Option<String>,
    /// Sign in by signing each request, as the agent at this origin
    #[arg(long, value_name = "ORIGIN", help_heading = "Security")]
    pub(super) sign_as: Option<String>,
    /// The PEM file of the Ed25519 key to sign with
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub(super) signing_key: Option<String>,
    /// Sign in by WIMSE, with the workload identity token in this file
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub(super) workload_token: Option<String>,
    /// The file of that token's private key, in PEM or as a JWK
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub(super) workload_key: Option<String>,
    /// Prove that key by signature or by token [default: signature]
    #[arg(long, value_name = "PROOF", help_heading = "Security")]
    pub(super) workload_proof: Option<String>,
    /// Let the card lead credentials to this other origin; repeatable
    #[arg(long, value_name = "ORIGIN", help_heading = "Security")]
    pub(super) trust_origin: Vec<String>,
    /// Let the card, a redirect or a file part name this private address; repeatable
    #[arg(long, value_name = "HOST[:PORT]|CIDR", help_heading = "Security")]
    pub(super) egress_allow: Vec<String>,
    /// Trust the CA certificates in this PEM file too
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub(super) ca_cert: Option<String>,
    /// The most to take of a reply, an event or a file [default: 128MiB]
    #[arg(long, value_name = "SIZE", help_heading = "Security")]
    pub(super) max_reply: Option<String>,
    /// Do not verify TLS certificates; for development only
    #[arg(long, help_heading = "Security")]
    pub(super) insecure: bool,
}

impl ClientFlags {
    /// Each option that can be configured: its name, the values of its flag, and its default.
    pub(super) fn table(&self) -> [(&'static str, &[String], Option<&'static str>); 30] {
        static ON: LazyLock<[String; 1]> = LazyLock::new(|| ["true".to_owned()]);
        let switch = |name, on: bool| (name, &ON[..usize::from(on)], Some("false"));
        [
            ("agent-card", self.agent_card.as_slice(), None),
            ("a2a-version", self.a2a_version.as_slice(), Some("1.0")),
            ("transport", &self.transport, Some("the card's order")),
            ("svc-param", &self.svc_param, None),
            ("extension", &self.extension, None),
            ("config", self.config.as_slice(), Some("the nearest .env")),
            ("task-id", self.task_id.as_slice(), None),
            ("context-id", self.context_id.as_slice(), None),
            ("metadata", self.metadata.as_slice(), None),
            switch("async", self.no_wait),
            ("wait", &ON[..usize::from(self.wait)], Some("on send only")),
            ("poll-interval", self.poll_interval.as_slice(), Some("from 10ms up to 2s")),
            ("timeout", self.timeout.as_slice(), Some("never")),
            ("output", self.output.as_slice(), Some("text")),
            switch("verbose", self.verbose),
            switch("debug", self.debug),
            ("bearer", self.bearer.as_slice(), None),
            ("api-key", self.api_key.as_slice(), None),
            ("client-cert", self.client_cert.as_slice(), None),
            ("client-key", self.client_key.as_slice(), None),
            ("sign-as", self.sign_as.as_slice(), None),
            ("signing-key", self.signing_key.as_slice(), None),
            ("workload-token", self.workload_token.as_slice(), None),
            ("workload-key", self.workload_key.as_slice(), None),
            ("workload-proof", self.workload_proof.as_slice(), Some("signature")),
            ("trust-origin", &self.trust_origin, None),
            ("egress-allow", &self.egress_allow, None),
            ("ca-cert", self.ca_cert.as_slice(), None),
            ("max-reply", self.max_reply.as_slice(), Some("128MiB")),
            switch("insecure", self.insecure),
        ]
    }
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use super::*;

    #[test]
    fn the_table_has_every_option_but_stream() {
        let command = ClientFlags::augment_args(clap::Command::new("any"));
        let flags = command.get_arguments().filter_map(clap::Arg::get_long);
        let flags: Vec<_> = flags.filter(|flag| *flag != "stream").collect();
        assert_eq!(flags, ClientFlags::default().table().map(|(name, ..)| name));
    }
}
