//! A2A 0.3 as its proto has it, which is what HTTP+JSON and gRPC carry.
//!
//! A field is named as in the proto, since a reader must take that name beside the JSON one.

mod content;
mod push;
mod request;
mod response;

pub(crate) use request::{Params, read_request};
pub(crate) use response::{Event, Payload, read_response};

/// Declares a message, and its ProtoJSON.
macro_rules! message {
    ($vis:vis $name:ident {
        $($field:ident: $of:ty = $json:literal $([$required:ident])? $(as $via:ty)?),* $(,)?
    }) => {
        #[derive(Default, PartialEq)]
        $vis struct $name {
            $(pub(super) $field: $of),*
        }

        proto_message!($name { $($field: $json $([$required])? $(as $via)?),* });
    };
}

use message;
