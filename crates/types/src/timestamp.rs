//! Instants, as `google.protobuf.Timestamp` writes them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::fmt::rfc2822;
use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::proto_json::JsonStr;
use crate::{Error, ErrorKind, WriteJson};

const NANOS: i64 = 1_000_000_000;

/// An instant. It is read from RFC 3339 with any offset, and written in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(jiff::Timestamp);

impl Timestamp {
    /// The present, to the millisecond.
    pub fn now() -> Self {
        Self::from_millis(jiff::Timestamp::now().as_millisecond())
    }

    /// The instant so many milliseconds after 1970, or the nearest one that can be written.
    pub fn from_millis(millis: i64) -> Self {
        let limit = if millis < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        Self(jiff::Timestamp::from_millisecond(millis).unwrap_or(limit))
    }

    /// Milliseconds since 1970, rounded up.
    pub fn millis(self) -> i64 {
        self.0.as_millisecond() + i64::from(self.0.subsec_nanosecond() % 1_000_000 > 0)
    }

    /// Makes an instant from the seconds and nanoseconds of a `google.protobuf.Timestamp`, if they are in its range.
    pub(crate) fn from_parts(seconds: i64, nanos: i64) -> Option<Self> {
        const YEAR_ONE: i64 = -62_135_596_800;
        let valid = seconds >= YEAR_ONE && (0..NANOS).contains(&nanos);
        jiff::Timestamp::new(seconds, nanos as i32).ok().filter(|_| valid).map(Self)
    }

    /// The instant in a peer's JSON: a text, seconds or milliseconds since 1970, or the members of
    /// a `google.protobuf.Timestamp`.
    pub(crate) fn from_peer(json: &str) -> Option<Self> {
        /// As seconds this is in the year 5138, and as milliseconds in 1973.
        const LEAST_MILLIS: f64 = 1e11;
        #[derive(Deserialize)]
        struct ProtoTimestamp {
            seconds: i64,
            #[serde(default)]
            nanos: i64,
        }
        if let Ok(ProtoTimestamp { seconds, nanos }) = serde_json::from_str(json) {
            return Self::from_parts(seconds, nanos);
        }
        let Ok(number) = json.parse::<f64>() else {
            return Self::parse_leniently(&serde_json::from_str::<String>(json).ok()?);
        };
        let millis = (if number < LEAST_MILLIS { number * 1000.0 } else { number }).round() as i64;
        Self::from_parts(millis.div_euclid(1000), millis.rem_euclid(1000) * 1_000_000)
    }

    /// Reads a time as the usual languages print one. With no zone, it is in UTC.
    pub(crate) fn parse_leniently(text: &str) -> Option<Self> {
        // Python's `isoformat() + "Z"` may state the zone twice.
        let bare = text.trim().trim_end_matches(" UTC").trim_end_matches('Z');
        let in_utc = || Offset::UTC.to_timestamp(bare.parse().ok()?).ok();
        let as_rfc_2822 = || rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
        let time = bare.replace(" +", "+").parse().ok().or_else(in_utc).or_else(as_rfc_2822)?;
        let [seconds, nanos] = Self(time).parts();
        Self::from_parts(seconds, nanos)
    }

    /// Its seconds and nanoseconds. The latter count forwards, even before 1970.
    pub(crate) fn parts(self) -> [i64; 2] {
        let nanos = i64::from(self.0.subsec_nanosecond());
        [self.0.as_second() + nanos.div_euclid(NANOS), nanos.rem_euclid(NANOS)]
    }

    /// This instant, `duration` later.
    pub fn after(self, duration: Duration) -> Self {
        Self(self.0.checked_add(duration).unwrap_or(jiff::Timestamp::MAX))
    }

    /// This instant, `duration` earlier.
    pub fn before(self, duration: Duration) -> Self {
        Self(self.0.checked_sub(duration).unwrap_or(jiff::Timestamp::MIN))
    }

    /// How many digits ProtoJSON gives its fraction of a second.
    fn precision(self) -> u8 {
        match self.0.subsec_nanosecond() {
            nanos if nanos % 1_000_000 == 0 => 3,
            nanos if nanos % 1_000 == 0 => 6,
            _ => 9,
        }
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.*}", self.precision().into(), self.0)
    }
}

impl WriteJson for Timestamp {
    fn write_json(&self, out: &mut Vec<u8>) {
        let printer = DateTimePrinter::new().precision(Some(self.precision()));
        out.push(b'"');
        printer.print_timestamp(&self.0, &mut *out).expect("a Vec takes any write");
        out.push(b'"');
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse().map(Self).map_err(|_| {
            let message = format!("{text:?} is not a time like \"2026-01-31T09:30:00Z\"");
            Error::new(ErrorKind::InvalidParams, message)
        })
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        JsonStr::deserialize(deserializer)?.0.parse().map_err(serde::de::Error::custom)
    }
}
