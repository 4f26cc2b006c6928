//! W3C Trace Context.

use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

const PARENT_BYTES: usize = 55;
/// The specification asks that at least this much state be passed on (§3.3.1.5).
const MAX_STATE_BYTES: usize = 512;
const MAX_STATE_MEMBERS: usize = 32;
const PARENT_HEADER: HeaderName = HeaderName::from_static(Trace::PARENT);
const STATE_HEADER: HeaderName = HeaderName::from_static(Trace::STATE);
const SAMPLED: u8 = 1;
const RANDOM: u8 = 2;

/// A position in a distributed trace. It is shown as a `traceparent`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    /// The trace.
    pub trace_id: [u8; 16],
    /// The span that further work belongs under.
    pub span_id: [u8; 8],
    /// The flags that version 0 defines.
    pub flags: u8,
    /// The `tracestate`, which is fit for a header.
    pub state: Option<Arc<str>>,
}

impl Trace {
    /// The name of the header, and of the key in MCP's `_meta`, that holds the trace and span.
    pub const PARENT: &str = "traceparent";
    /// The name of the header, and of the key, that holds the vendors' state.
    pub const STATE: &str = "tracestate";

    /// Starts a trace. It is marked as sampled, or services that follow their parent's sampling
    /// would record nothing.
    pub fn random() -> Self {
        let (trace_id, span_id) = (rand::random::<u128>().max(1), rand::random::<u64>().max(1));
        let (trace_id, span_id) = (trace_id.to_ne_bytes(), span_id.to_ne_bytes());
        Self { trace_id, span_id, flags: SAMPLED, state: None }
    }

    /// Reads the two headers. A broken `traceparent` gives nothing, and a broken `tracestate` is left out.
    pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<Self> {
        let (known, later) = traceparent.trim_ascii().split_at_checked(PARENT_BYTES)?;
        let mut fields = known.split('-');
        let [version] = unhex(fields.next()?)?;
        let (trace_id, span_id) = (unhex(fields.next()?)?, unhex(fields.next()?)?);
        let [flags] = unhex(fields.next()?)?;
        let is_whole = later.is_empty() || version > 0 && later.starts_with('-');
        let state = tracestate.and_then(parse_state);
        (is_whole && version != 0xff && trace_id != [0; 16] && span_id != [0; 8]).then_some(Self {
            trace_id,
            span_id,
            flags: flags & (SAMPLED | RANDOM),
            state,
        })
    }

    /// Reads a request's headers. Two `traceparent` headers count as none, and several `tracestate`
    /// headers are one list.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let mut parents = headers.get_all(PARENT_HEADER).iter();
        let parent = parents.next().filter(|_| parents.next().is_none())?.to_str().ok()?;
        let states = headers.get_all(STATE_HEADER).iter().map(|state| state.to_str().ok());
        let states = states.collect::<Option<Vec<_>>>().filter(|states| !states.is_empty());
        Self::parse(parent, states.map(|states| states.join(",")).as_deref())
    }

    /// Sets a request's headers, in place of any that it had of these names.
    pub fn write(&self, headers: &mut HeaderMap) {
        headers.remove(STATE_HEADER);
        let state = self.state.as_deref().map(|state| (STATE_HEADER, state.as_bytes()));
        for (name, bytes) in [(PARENT_HEADER, &self.traceparent()[..])].into_iter().chain(state) {
            if let Ok(value) = HeaderValue::from_bytes(bytes) {
                headers.insert(name, value);
            }
        }
    }

    /// Whether the span that it names may have been recorded.
    pub fn is_sampled(&self) -> bool {
        self.flags & SAMPLED != 0
    }

    /// Sets whether the span that it names may have been recorded.
    pub fn set_sampled(&mut self, is_sampled: bool) {
        self.flags = self.flags & !SAMPLED | if is_sampled { SAMPLED } else { 0 };
    }

    fn traceparent(&self) -> [u8; PARENT_BYTES] {
        let mut text = [b'-'; PARENT_BYTES];
        let fields: [(usize, &[u8]); 4] =
            [(0, &[0]), (3, &self.trace_id), (36, &self.span_id), (53, &[self.flags])];
        for (at, bytes) in fields {
            let _ = hex::encode_to_slice(bytes, &mut text[at..at + 2 * bytes.len()]);
        }
        text
    }
}

/// Reads a `tracestate`. A list that is too long loses whole members from its end, where the oldest are.
fn parse_state(list: &str) -> Option<Arc<str>> {
    let is_member = |member: &str| {
        let in_key =
            |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/' | b'@');
        let in_value = |byte| matches!(byte, b' '..=b'~') && byte != b'=';
        member.split_once('=').is_some_and(|(key, value)| {
            key.starts_with(|first: char| first.is_ascii_alphanumeric())
                && key.bytes().all(in_key)
                && !value.is_empty()
                && value.bytes().all(in_value)
        })
    };
    let members = list.split(',').map(str::trim_ascii).filter(|member| !member.is_empty());
    let mut kept = String::new();
    for member in members.take(MAX_STATE_MEMBERS) {
        if !is_member(member) {
            return None;
        } else if kept.len() + member.len() > MAX_STATE_BYTES {
            break;
        }
        kept.extend([member, ","]);
    }
    kept.strip_suffix(',').map(Arc::from)
}

fn unhex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    (!text.bytes().any(|byte| byte.is_ascii_uppercase())).then_some(bytes)
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.traceparent()).map_err(|_| fmt::Error)?)
    }
}

/// Writes the `traceparent` alone.
impl crate::WriteJson for Trace {
    fn write_json(&self, out: &mut Vec<u8>) {
        crate::json::quote(out, &self.traceparent());
    }
}

/// Writes the `traceparent`, and after a space any `tracestate`. It is part of the stored format.
impl Serialize for Trace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.state {
            Some(state) => serializer.collect_str(&format_args!("{self} {state}")),
            None => serializer
                .serialize_str(str::from_utf8(&self.traceparent()).map_err(ser::Error::custom)?),
        }
    }
}

impl<'de> Deserialize<'de> for Trace {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let (parent, state) = text.split_once(' ').unwrap_or((&text, ""));
        Self::parse(parent, Some(state)).ok_or_else(|| de::Error::custom("not a traceparent"))
    }
}
