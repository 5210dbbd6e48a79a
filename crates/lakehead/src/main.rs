//! The `lakehead` command, with the built-in connectors.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lakehead::cli::main(lakehead::connectors())
}
