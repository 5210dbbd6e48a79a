//! The planner and the registry, on connectors that are made for the purpose.

mod pushdown;
mod registry;
