//! The messages and services that Duta speaks, under their names in the schemas.
#![allow(non_upper_case_globals, reason = "each static is a type of protobuf, and has its name")]

pub mod a2a_v03;
pub mod a2a_v1;
pub mod health;
pub mod reflection;
pub mod rpc;
mod shared;
pub(super) mod well_known;

use super::descriptor::Flow::{Duplex, Streamed, Unary};
use super::descriptor::{File, Method};
use super::schema::Label::{Map, OneOf, Optional, Plain, Repeated};
use super::schema::{BOOL, BYTES, DOUBLE, Field, INT32, INT64, Kind, STRING, Type};
