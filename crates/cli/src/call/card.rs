//! `duta card`, and its `get`.

use std::io;

use duta_client::{ClientBuilderExt, Inspection};
use duta_types::{ANY_CALLER_SCOPE, AgentCard, SecurityRequirement, SecurityScheme};

use super::console::OutputFormat;
use super::failure::ClientFailure;
use super::invocation::Invocation;
use super::options::ClientFlags;
use super::signature::{self, Sign, Verify};
use super::text::TextWriter;

#[derive(clap::Subcommand)]
pub(crate) enum CardCommand {
    /// Show who an agent is, how to reach it and sign in, and its skills
    Get(CardGetArgs),
    /// Check a card's signature, and show its key, its dialect and what it leaves out
    Verify(Verify),
    /// Sign a card's file with a data directory's key, and print it
    Sign(Sign),
}

#[derive(clap::Args)]
pub(crate) struct CardGetArgs {
    /// The agent, as -a takes it
    #[arg(value_name = "AGENT", conflicts_with = "agent_card")]
    agent: Option<String>,
    /// Fail if the card lacks a field that A2A requires
    #[arg(long)]
    validate: bool,
    /// Show the card that the agent gives to you once signed in
    #[arg(long)]
    extended: bool,
    #[command(flatten)]
    options: ClientFlags,
}

impl CardGetArgs {
    pub(super) fn prepare(&mut self) {
        self.options.agent_card = self.agent.take().or(self.options.agent_card.take());
    }
}

impl CardCommand {
    pub(super) fn options(&self) -> &ClientFlags {
        match self {
            Self::Get(get) => &get.options,
            Self::Verify(verify) => &verify.options,
            Self::Sign(sign) => &sign.options,
        }
    }

    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let get = match self {
            Self::Get(get) => get,
            Self::Verify(verify) => return verify.run(call).await,
            Self::Sign(_) => unreachable!("it has been run"),
        };
        call.console.progress("Waiting for the agent");
        let extended = match get.extended {
            true => Some(call.connect().await?.extended_card().await?),
            false => None,
        };
        let seen = call.settings.builder.inspect(extended).await?;
        let missing = missing_fields(&seen.card);
        if get.validate && !missing.is_empty() {
            let message = format!("the card lacks required fields: {}", missing.join(", "));
            return Err(ClientFailure::InvalidCard(message));
        }
        // The JSON is the card alone, which has no field for the outcome of checking its signature.
        if call.console.format() == OutputFormat::Json && !seen.card.signatures.is_empty() {
            call.console.note("Signature", &signature::outcome(&seen));
        }
        call.print(&seen.card, |text| render(&mut text.page, &seen))
    }
}

fn missing_fields(card: &AgentCard) -> Vec<String> {
    let mut missing = Vec::new();
    let mut check = |within: String, fields: &[(&str, bool)]| {
        let empty = fields.iter().filter(|(_, empty)| *empty);
        missing.extend(empty.map(|(name, _)| format!("{within}{name}")));
    };
    let own = [
        ("name", card.name.is_empty()),
        ("description", card.description.is_empty()),
        ("version", card.version.is_empty()),
        ("defaultInputModes", card.default_input_modes.is_empty()),
        ("defaultOutputModes", card.default_output_modes.is_empty()),
        ("skills", card.skills.is_empty()),
    ];
    check(String::new(), &own);
    for (index, interface) in card.supported_interfaces.iter().enumerate() {
        let fields = [
            ("url", interface.url.is_empty()),
            ("protocolBinding", interface.protocol_binding.is_empty()),
            ("protocolVersion", interface.protocol_version.is_empty()),
        ];
        check(format!("supportedInterfaces[{index}]."), &fields);
    }
    for (index, skill) in card.skills.iter().enumerate() {
        let fields = [
            ("id", skill.id.is_empty()),
            ("name", skill.name.is_empty()),
            ("description", skill.description.is_empty()),
            ("tags", skill.tags.is_empty()),
        ];
        check(format!("skills[{index}]."), &fields);
    }
    missing
}

fn render(page: &mut TextWriter, seen: &Inspection) -> io::Result<()> {
    let card = &seen.card;
    let yes = |has: Option<bool>| if has == Some(true) { "yes" } else { "no" };
    page.field("Name", &card.name)?;
    page.prose("Description", &card.description)?;
    page.field("Version", &card.version)?;
    if let Some(provider) = &card.provider {
        page.field("Provider", format!("{} {}", provider.organization, provider.url).trim())?;
    }
    page.field("Documentation", card.documentation_url.as_deref().unwrap_or_default())?;
    for it in &card.supported_interfaces {
        let tenant = if it.tenant.is_empty() { "" } else { &format!(" (tenant {})", it.tenant) };
        let (binding, version) = (&it.protocol_binding, &it.protocol_version);
        page.field("Interface", format_args!("{binding} {version} {}{tenant}", it.url))?;
    }
    page.field("Streaming", yes(card.capabilities.streaming))?;
    page.field("Push notifications", yes(card.capabilities.push_notifications))?;
    page.field("Extended card", yes(card.capabilities.extended_agent_card))?;
    for extension in &card.capabilities.extensions {
        let required = if extension.required { " (required)" } else { "" };
        page.field("Extension", format_args!("{}{required}", extension.uri))?;
    }
    for (name, scheme) in &card.security_schemes {
        page.field("Security scheme", format_args!("{name}: {}", describe(scheme)))?;
    }
    page.field("Requires", requirements(&card.security_requirements))?;
    signature::render(page, seen)?;
    for skill in &card.skills {
        page.gap()?;
        page.field("Skill", &skill.id)?;
        page.field("Skill name", if skill.name == skill.id { "" } else { &skill.name })?;
        page.prose("Skill description", &skill.description)?;
        page.field("Skill requires", requirements(&skill.security_requirements))?;
        skill.examples.iter().try_for_each(|example| page.field("Example", example))?;
    }
    Ok(())
}

fn describe(scheme: &SecurityScheme) -> String {
    match scheme {
        SecurityScheme::ApiKey(key) => format!("API key in the {} {}", key.location, key.name),
        SecurityScheme::HttpAuth(http) => format!("HTTP {}", http.scheme),
        SecurityScheme::OAuth2(_) => "OAuth 2".to_owned(),
        SecurityScheme::OpenIdConnect(oidc) => {
            format!("OpenID Connect {}", oidc.open_id_connect_url)
        }
        SecurityScheme::MutualTls(_) => "client certificate".to_owned(),
        _ => "unknown".to_owned(),
    }
}

fn requirements(alternatives: &[SecurityRequirement]) -> String {
    let all_of = |requirement: &SecurityRequirement| {
        let schemes = requirement.schemes.iter().map(|(name, scopes)| match &scopes.list[..] {
            [] => name.clone(),
            [only] if only == ANY_CALLER_SCOPE => name.clone(),
            scopes => format!("{name} ({})", scopes.join(", ")),
        });
        let schemes: Vec<_> = schemes.collect();
        if schemes.is_empty() { "nothing".to_owned() } else { schemes.join(" and ") }
    };
    alternatives.iter().map(all_of).collect::<Vec<_>>().join(" or ")
}
