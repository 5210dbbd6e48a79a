//! Lakehead as its users meet it: through SQL and the command line, on real files.

mod atomicity;
mod catalog;
mod columnar;
mod command_line;
mod connectors;
mod csv;
mod delta;
mod folders;
mod json;
mod lake;
mod live;
mod minio;
mod process;
mod pruning;
mod s3;
mod schemas;
mod statements;
mod streams;
mod writing;
