//! A2A 0.3 as its proto has it, which is what HTTP+JSON and gRPC carry.
//!
//! A field is named as in the proto, since a reader must take that name beside the JSON one.

pub(crate) mod content;
pub(crate) mod push;
pub(crate) mod request;
pub(crate) mod response;

pub(crate) use request::ProtoParams;
pub(crate) use response::{ProtoPayload, StreamEvent};

/// Declares a message and its ProtoJSON.
macro_rules! message {
    ($name:ident {
        $($field:ident: $of:ty = $json:literal $([$required:ident])? $(as $via:ty)?),* $(,)?
    }) => {
        #[derive(Default, PartialEq)]
        pub(crate) struct $name {
            $(pub(crate) $field: $of),*
        }

        proto_message!($name { $($field: $json $([$required])? $(as $via)?),* });
    };
}

use message;
