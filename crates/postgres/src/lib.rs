//! The connector for PostgreSQL: a table is copied from one snapshot, and then followed by logical replication.
//!
//! - The position is a place in the server's log, between two transactions. No epoch ends within one.
//! - The slot is told of a position only once the sink has it, so a slot that is further on shows a gap.
//! - What the log does not tell, such as the default of a new column, is had by copying the table again.

mod catalog;
mod changes;
mod column;
mod connection;
mod copy;
#[cfg(test)]
mod damage;
mod error;
mod feedback;
mod login;
mod monitor;
mod offset;
mod rows;
mod scalar;
mod settings;
mod shape;
mod slot;
mod source;
mod split;
mod tls;

pub use self::source::Postgres;
