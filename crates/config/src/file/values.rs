//! The kinds of value that keys and flags take.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use duta_trust::Rule;
use duta_types::Money;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

/// A value that is written as a string.
#[derive(Clone)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(D::Error::custom)
    }
}

/// A host and a port to listen on.
#[derive(Clone)]
pub struct ListenAddress(pub String);

impl Default for ListenAddress {
    fn default() -> Self {
        Self("127.0.0.1:9000".to_owned())
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.rsplit_once(':') {
            Some((host, port))
                if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
            {
                Ok(Self(text.to_owned()))
            }
            _ => Err(format!("{text:?} is not a host and a port, like \"127.0.0.1:9000\"")),
        }
    }
}

/// A program and its arguments: a list, or one string that is split as a shell would.
#[derive(Clone)]
pub struct CommandWords(pub Vec<String>);

impl CommandWords {
    fn new(words: Vec<String>) -> Result<Self, String> {
        match words.first() {
            Some(program) if !program.is_empty() => Ok(Self(words)),
            _ => Err("the command is empty".to_owned()),
        }
    }
}

impl FromStr for CommandWords {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::new(shlex::split(text).ok_or("the command has a quote that is never closed")?)
    }
}

impl<'de> Deserialize<'de> for CommandWords {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong =
            |_| "a command is a list of strings, like [\"python3\", \"track.py\"]".to_owned();
        let words = match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            list => list.try_into().map_err(wrong).and_then(Self::new),
        };
        words.map_err(D::Error::custom)
    }
}

/// An MCP server: its URL, or the command that starts it.
#[derive(Clone)]
pub enum McpAddress {
    /// It is reached over HTTP.
    Url(url::Url),
    /// It is a child process, and is reached over stdio.
    Command(CommandWords),
}

impl FromStr for McpAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.split_whitespace().next().is_some_and(|first| first.contains(':')) {
            return text.parse().map(Self::Command);
        }
        match text.parse() {
            Ok(AbsoluteUrl(url)) if matches!(url.scheme(), "http" | "https") => Ok(Self::Url(url)),
            _ => Err("an MCP server's URL is like \"https://example.com/mcp\"".to_owned()),
        }
    }
}

impl<'de> Deserialize<'de> for McpAddress {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse().map_err(D::Error::custom),
            list => list
                .try_into()
                .map(Self::Command)
                .map_err(|error| D::Error::custom(error.message())),
        }
    }
}

/// An absolute URL.
#[derive(Clone)]
pub struct AbsoluteUrl(pub url::Url);

impl FromStr for AbsoluteUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = text.parse().ok().filter(url::Url::has_host);
        url.map(Self).ok_or("this must be a whole URL, like \"https://api.example.com/v1\"")
    }
}

/// An agent's absolute URL, or a contact's name.
#[derive(Clone)]
pub struct UpstreamAddress(pub String);

impl FromStr for UpstreamAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if duta_client::Contacts::is_name(text) {
            return Ok(Self(text.to_owned()));
        }
        let wrong =
            "this must be a whole URL, like \"https://agents.example.com\", or a contact's name";
        text.parse().map(|AbsoluteUrl(url)| Self(url.into())).map_err(|_| wrong)
    }
}

/// `true`, `false` or a rule. It is `None` for `false`.
#[derive(Clone)]
pub(crate) struct ApprovalRule(pub(crate) Option<Rule>);

impl<'de> Deserialize<'de> for ApprovalRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::Boolean(false) => return Ok(Self(None)),
            Value::Boolean(true) => "true".to_owned(),
            Value::String(text) => text,
            _ => {
                return Err(D::Error::custom(
                    "expected true, or a rule like \"input.total > 1000\"",
                ));
            }
        };
        text.parse().map(|rule| Self(Some(rule))).map_err(D::Error::custom)
    }
}

/// An amount of money, like `"0.10 USD"`.
pub(crate) type Amount = Parsed<Money>;

/// How many of something.
#[derive(Clone)]
pub(crate) struct Count(pub(crate) usize);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let count = Value::deserialize(deserializer)?
            .as_integer()
            .and_then(|count| u32::try_from(count).ok());
        let count = count.filter(|count| *count > 0).map(|count| Self(count as usize));
        count.ok_or_else(|| expected("a whole number from 1 to 4294967295, with no quotes"))
    }
}

/// A number of bytes, or a size like `"10 MiB"`.
pub(crate) struct ByteCount(pub(super) usize);

impl<'de> Deserialize<'de> for ByteCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match Value::deserialize(deserializer)? {
            Value::Integer(bytes) => bytes.try_into().ok(),
            Value::String(text) => {
                text.parse::<ByteSize>().ok().and_then(|size| size.0.try_into().ok())
            }
            _ => None,
        };
        bytes
            .filter(|bytes| *bytes > 0)
            .map(Self)
            .ok_or_else(|| expected("a size above zero, like \"10 MiB\""))
    }
}

/// A number of seconds, or a duration like `"15 min"`.
#[derive(Clone)]
pub(crate) struct TimeSpan(pub(crate) Duration);

impl<'de> Deserialize<'de> for TimeSpan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time = match Value::deserialize(deserializer)? {
            Value::Integer(seconds) => seconds.try_into().ok().map(Duration::from_secs),
            Value::Float(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Value::String(text) => humantime::parse_duration(&text).ok(),
            _ => None,
        };
        let time = time.filter(|time| time.as_millis() > 0);
        time.map(Self)
            .ok_or_else(|| expected("a time above zero and not too large to count, like \"10 s\", \"15 min\" or \"30 days\""))
    }
}

fn expected<E: Error>(what: impl fmt::Display) -> E {
    E::custom(format!("this must be {what}"))
}
