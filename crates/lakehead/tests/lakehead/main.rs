//! Lakehead as its users meet it: through SQL and the command line, on real files.

mod columnar;
mod command_line;
mod connectors;
mod csv;
mod folders;
mod json;
mod lake;
mod pruning;
mod schemas;
mod statements;
