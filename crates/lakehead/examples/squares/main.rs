//! The `lakehead` command with one more connector:
//! `cargo run --example squares -- sql "SELECT * FROM 'squares://5'"`.

mod source;

fn main() -> std::process::ExitCode {
    lakehead::cli::main(lakehead::connectors().with::<source::Squares>())
}
