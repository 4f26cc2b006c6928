//! What can be measured.

use clap::ValueEnum;

/// The first five are a binding of A2A 1.0, and whether the answer is the finished task or a stream
/// up to it. `Postgres` is `Jsonrpc` with both servers on PostgreSQL. The others have no peer.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Work {
    Jsonrpc,
    Rest,
    Grpc,
    JsonrpcStream,
    GrpcStream,
    Postgres,
    Audit,
    Cancel,
    Console,
}

impl Work {
    pub(crate) fn name(self) -> String {
        self.to_possible_value().expect("none is skipped").get_name().to_owned()
    }

    pub(crate) fn has_peer(self) -> bool {
        !matches!(self, Self::Audit | Self::Cancel | Self::Console)
    }

    pub(crate) fn is_grpc(self) -> bool {
        matches!(self, Self::Grpc | Self::GrpcStream)
    }

    pub(crate) fn streams(self) -> bool {
        matches!(self, Self::JsonrpcStream | Self::GrpcStream)
    }
}
