//! Checks a message's media types against those that the card lists.

use duta_types::{AgentCard, Error, ErrorKind, SendMessageRequest};

/// The media types that an agent, or any of its skills, reads and writes.
pub(crate) struct MediaTypes {
    input: Vec<String>,
    output: Vec<String>,
}

impl MediaTypes {
    pub(super) fn of(card: &AgentCard) -> Self {
        let inputs = card.skills.iter().flat_map(|skill| &skill.input_modes);
        let outputs = card.skills.iter().flat_map(|skill| &skill.output_modes);
        Self {
            input: distinct(&card.default_input_modes, inputs),
            output: distinct(&card.default_output_modes, outputs),
        }
    }

    /// Refuses a message that the agent cannot read or answer. A part that states no type is left
    /// to the agent.
    pub(crate) fn check(&self, request: &SendMessageRequest) -> Result<(), Error> {
        let mut stated = request.message.parts.iter().map(|part| part.media_type.as_str());
        if let Some(unread) = stated.find(|stated| !stated.is_empty() && !self.reads(stated)) {
            let read = self.input.join(", ");
            return refuse(format!("this agent does not read {unread:.100?}; it reads {read}"));
        }
        let accepted = &request.configuration.accepted_output_modes;
        let is_written = |accepted: &String| self.output.iter().any(|own| overlap(own, accepted));
        if !accepted.is_empty() && !accepted.iter().any(is_written) {
            let written = self.output.join(", ");
            return refuse(format!(
                "this agent writes {written}, and acceptedOutputModes has none of them"
            ));
        }
        Ok(())
    }

    fn reads(&self, stated: &str) -> bool {
        self.input.iter().any(|own| overlap(own, stated) || overlap(own, general(stated)))
    }
}

fn refuse(message: String) -> Result<(), Error> {
    Err(Error::new(ErrorKind::ContentTypeNotSupported, message))
}

/// Adds `others` to `defaults`, except the types that a broader type already covers. That keeps the
/// list short, since each typed skill has a type of its own.
fn distinct<'a>(defaults: &[String], others: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut all = defaults.to_vec();
    for other in others {
        if !all.iter().any(|known| known == other || known == general(other)) {
            all.push(other.clone());
        }
    }
    all
}

/// The broader type that covers `media_type`. A reader of plain text can read any text (RFC 2046),
/// and a reader of JSON any `+json` type (RFC 6839).
fn general(media_type: &str) -> &str {
    let (kind, subtype) = split(media_type);
    match subtype.rsplit_once('+') {
        Some((_, suffix)) if suffix.eq_ignore_ascii_case("json") => "application/json",
        _ if kind.eq_ignore_ascii_case("text") => "text/plain",
        _ => media_type,
    }
}

fn overlap(one: &str, other: &str) -> bool {
    let (one, other) = (split(one), split(other));
    let agree = |a: &str, b: &str| a == "*" || b == "*" || a.eq_ignore_ascii_case(b);
    agree(one.0, other.0) && agree(one.1, other.1)
}

/// The type and subtype, without parameters. The protocol's own samples write `text` for any text.
fn split(media_type: &str) -> (&str, &str) {
    let essence = duta_types::essence(media_type);
    essence.split_once('/').unwrap_or((essence, "*"))
}
