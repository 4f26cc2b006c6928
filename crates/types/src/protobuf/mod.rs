//! Protocol Buffers, as a second spelling of ProtoJSON.
//!
//! Each message is declared once, by its names and numbers. That one table turns its bytes into JSON
//! and back, and describes it to reflection. So the model has one reader and one writer for each
//! version, and a request meets the same checks and limits on every binding.

#[macro_use]
mod schema;

mod descriptor;
mod from_json;
mod from_model;
pub mod messages;
mod record;
mod to_json;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use descriptor::{File, Flow, Method};
pub(crate) use from_model::Fields;
pub use schema::Type;

use crate::Error;

impl Type {
    /// Reads a message of this type as whatever its ProtoJSON can be read as.
    pub fn decode<T: DeserializeOwned>(&'static self, message: &[u8]) -> Result<T, Error> {
        crate::decode(&self.to_json(message)?)
    }

    /// Writes a message of this type from its ProtoJSON. Fields that it does not have are left out.
    pub fn encode(&'static self, value: &impl Serialize) -> Result<Vec<u8>, Error> {
        let mut message = Vec::new();
        let json = serde_json::to_vec(value).expect("the model always serialises");
        self.write(&mut message, &json).map(|()| message)
    }
}
