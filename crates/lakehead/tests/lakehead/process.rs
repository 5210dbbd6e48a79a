//! Runs the `lakehead` command in a lake's folder.

use std::process::{Child, Command, Stdio};

use crate::lake::Lake;

/// The command, with none of this machine's variables or AWS profiles.
pub(crate) fn command(lake: &Lake, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lakehead"));
    command
        .args(arguments)
        .current_dir(lake.root())
        .env_clear()
        .env("HOME", lake.root());
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub(crate) fn spawn(lake: &Lake, arguments: &[&str]) -> Child {
    command(lake, arguments).spawn().unwrap()
}

/// The exit code, the standard output and the standard error.
pub(crate) fn finish(child: Child) -> (i32, String, String) {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}
