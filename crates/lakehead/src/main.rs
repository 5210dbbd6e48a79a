//! The `lakehead` command, with the built-in connectors.

fn main() -> std::process::ExitCode {
    lakehead::cli::main(lakehead::connectors())
}
