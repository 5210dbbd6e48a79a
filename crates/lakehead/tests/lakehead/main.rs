//! Lakehead as its users meet it: through SQL and the command line, on real files.

mod api;
mod atomicity;
mod catalog;
mod columnar;
mod command_line;
mod connectors;
mod csv;
mod damage;
mod delta;
mod folders;
mod json;
mod lake;
mod learning;
mod limits;
mod live;
mod memory;
mod minio;
mod process;
mod pruning;
mod released;
mod s3;
mod schemas;
mod statements;
mod streams;
mod text;
mod writing;
