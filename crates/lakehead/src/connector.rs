//! The connector API. An author starts at [`Source`], [`Sink`] or [`StreamSource`], and adds the
//! result to [`Connectors`].

pub use lakehead_connector::*;
pub use lakehead_planner::{Connectors, StreamMode, Table};
