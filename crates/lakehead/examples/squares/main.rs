//! The `lakehead` command with one more connector:
//! `cargo run --example squares -- sql "SELECT * FROM 'squares://5'"`.

mod source;

use self::source::Squares;

fn main() -> std::process::ExitCode {
    lakehead::cli::main(lakehead::connectors().with::<Squares>())
}
