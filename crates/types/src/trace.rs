//! W3C Trace Context.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const PARENT_BYTES: usize = 55;
/// What the specification asks to be passed on, at least (§3.3.1.5).
const MAX_STATE_BYTES: usize = 512;
const SAMPLED: u8 = 1;
const RANDOM: u8 = 2;

/// A place in a distributed trace. It is shown as a `traceparent`.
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
    /// Starts a trace. It is marked as sampled, or those who follow their parent would record nothing.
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
        let is_fit = |state: &&str| {
            (1..=MAX_STATE_BYTES).contains(&state.len())
                && state.bytes().all(|byte| matches!(byte, b'\t' | b' '..=b'~'))
        };
        let state = tracestate.map(str::trim_ascii).filter(is_fit).map(Arc::from);
        (is_whole && version != 0xff && trace_id != [0; 16] && span_id != [0; 8]).then_some(Self {
            trace_id,
            span_id,
            flags: flags & (SAMPLED | RANDOM),
            state,
        })
    }

    fn text(&self) -> [u8; PARENT_BYTES] {
        let mut text = [b'-'; PARENT_BYTES];
        let fields: [(usize, &[u8]); 4] =
            [(0, &[0]), (3, &self.trace_id), (36, &self.span_id), (53, &[self.flags])];
        for (at, bytes) in fields {
            let _ = hex::encode_to_slice(bytes, &mut text[at..at + 2 * bytes.len()]);
        }
        text
    }
}

fn unhex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    (!text.bytes().any(|byte| byte.is_ascii_uppercase())).then_some(bytes)
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.text()).map_err(|_| fmt::Error)?)
    }
}

/// The `traceparent`, and after a space any `tracestate`. It is part of the stored format.
impl Serialize for Trace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.state {
            Some(state) => serializer.collect_str(&format_args!("{self} {state}")),
            None => serializer.collect_str(self),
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
