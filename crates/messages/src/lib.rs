//! Messages become records: text, Avro, Protobuf and JSON in a schema registry's framing, and Debezium's envelopes.
//!
//! It knows no broker. A source gives [`MessageReader`] keys and values, and gets rows. Every call may block, on a
//! thread that has entered a Tokio runtime.

mod connect;
mod debezium;
mod json;
mod payload;
mod protobuf;
mod reader;
mod registry;

pub use self::debezium::with_unchanged;
pub use self::reader::{Message, MessageReader, MessageRecipe};
