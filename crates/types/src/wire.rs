//! The names of versions, bindings and operations.

use std::fmt;
use std::str::FromStr;

use crate::{Error, ErrorKind};

/// A version of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Version {
    /// 0.3.
    V0_3,
    /// 1.0.
    V1_0,
    /// The draft of 1.1. It is served only where it is named.
    V1_1,
}

/// What Duta's own crates need of a [`Version`], beyond its public methods.
pub trait VersionExt: Copy {
    /// The version whose methods, paths and gRPC service this one has.
    fn base(self) -> Self;

    /// Its place among the versions that both sides speak, from 0. A draft comes after the release
    /// that it adds to.
    fn rank(self) -> u8;
}

impl VersionExt for Version {
    fn base(self) -> Self {
        self.min(Self::V1_0)
    }

    fn rank(self) -> u8 {
        match self {
            Self::V1_0 => 0,
            Self::V1_1 => 1,
            Self::V0_3 => 2,
        }
    }
}

impl Version {
    /// The version as the `A2A-Version` header gives it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V0_3 => "0.3",
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Version {
    type Err = Error;

    /// A patch number plays no part in negotiation (§3.6).
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut numbers = text.trim().splitn(3, '.');
        match (numbers.next(), numbers.next()) {
            (Some("1"), Some("0")) => Ok(Self::V1_0),
            (Some("1"), Some("1")) => Ok(Self::V1_1),
            (Some("0"), Some("3")) => Ok(Self::V0_3),
            _ => Err(Error::new(
                ErrorKind::VersionNotSupported,
                format!("A2A version {text:?} is not supported; use 1.0, 1.1 or 0.3"),
            )),
        }
    }
}

/// A way to carry the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binding {
    /// JSON-RPC 2.0 over HTTP.
    JsonRpc,
    /// HTTP+JSON, also called REST.
    HttpJson,
    /// gRPC.
    Grpc,
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::JsonRpc => "JSONRPC",
            Self::HttpJson => "HTTP+JSON",
            Self::Grpc => "GRPC",
        })
    }
}

impl FromStr for Binding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_ascii_uppercase().as_str() {
            "JSONRPC" | "JSON-RPC" => Ok(Self::JsonRpc),
            "HTTP+JSON" | "HTTP-JSON" | "HTTP_JSON" | "REST" => Ok(Self::HttpJson),
            "GRPC" => Ok(Self::Grpc),
            _ => Err(Error::new(
                ErrorKind::InvalidParams,
                format!("{text:?} is not a binding; use JSONRPC, HTTP+JSON or GRPC"),
            )),
        }
    }
}

/// An operation of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the operation of its name")]
pub enum Operation {
    SendMessage,
    SendStreamingMessage,
    GetTask,
    ListTasks,
    CancelTask,
    SubscribeToTask,
    CreatePushConfig,
    GetPushConfig,
    ListPushConfigs,
    DeletePushConfig,
    GetExtendedAgentCard,
}

/// Each operation's JSON-RPC method in 1.0 and in 0.3, in the order of the enum.
#[rustfmt::skip]
const METHODS: [(Operation, &str, Option<&str>); 11] = [
    (Operation::SendMessage,          "SendMessage",                      Some("message/send")),
    (Operation::SendStreamingMessage, "SendStreamingMessage",             Some("message/stream")),
    (Operation::GetTask,              "GetTask",                          Some("tasks/get")),
    (Operation::ListTasks,            "ListTasks",                        None),
    (Operation::CancelTask,           "CancelTask",                       Some("tasks/cancel")),
    (Operation::SubscribeToTask,      "SubscribeToTask",                  Some("tasks/resubscribe")),
    (Operation::CreatePushConfig,     "CreateTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/set")),
    (Operation::GetPushConfig,        "GetTaskPushNotificationConfig",    Some("tasks/pushNotificationConfig/get")),
    (Operation::ListPushConfigs,      "ListTaskPushNotificationConfigs",  Some("tasks/pushNotificationConfig/list")),
    (Operation::DeletePushConfig,     "DeleteTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/delete")),
    (Operation::GetExtendedAgentCard, "GetExtendedAgentCard",             Some("agent/getAuthenticatedExtendedCard")),
];

impl Operation {
    /// The operation that a JSON-RPC method calls, and the version that has that method.
    pub fn from_method(method: &str) -> Option<(Self, Version)> {
        METHODS.iter().find_map(|&(operation, v1, v03)| {
            let version = (method == v1).then_some(Version::V1_0);
            Some((operation, version.or((Some(method) == v03).then_some(Version::V0_3))?))
        })
    }

    /// Its JSON-RPC method in `version`, if that version has one.
    pub fn method(self, version: Version) -> Option<&'static str> {
        let (_, v1, v03) = METHODS[self as usize];
        match version {
            Version::V1_0 | Version::V1_1 => Some(v1),
            Version::V0_3 => v03,
        }
    }

    /// Its name in 1.0.
    pub fn name(self) -> &'static str {
        METHODS[self as usize].1
    }

    /// Whether it is answered with a stream of events.
    pub fn streams(self) -> bool {
        matches!(self, Self::SendStreamingMessage | Self::SubscribeToTask)
    }

    /// Whether it carries a message.
    pub fn sends_message(self) -> bool {
        matches!(self, Self::SendMessage | Self::SendStreamingMessage)
    }

    /// The error of an agent whose card does not offer this operation (§3.3.4).
    pub fn unsupported(self) -> Error {
        let kind = match self {
            Self::CreatePushConfig
            | Self::GetPushConfig
            | Self::ListPushConfigs
            | Self::DeletePushConfig => ErrorKind::PushNotificationNotSupported,
            _ => ErrorKind::UnsupportedOperation,
        };
        Error::new(kind, format!("this agent does not offer {}", self.name()))
    }
}
