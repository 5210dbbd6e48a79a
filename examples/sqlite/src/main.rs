//! The `lakehead` command, with one more connector.

fn main() -> std::process::ExitCode {
    lakehead::cli::main(lakehead::connectors().with::<lakehead_sqlite::Shards>())
}
