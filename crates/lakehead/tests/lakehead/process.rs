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

impl Lake {
    /// All that a command which must succeed has written, with `@` for the lake's folder.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &[&str]) -> String {
        let (code, output, errors) = finish(spawn(self, arguments));
        assert_eq!(code, 0, "{arguments:?}: {errors}");
        (output + &errors).trim_end().replace(&self.root(), "@")
    }

    /// Asserts that a command fails with a message that holds all of `parts`.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &[&str], parts: &[&str]) {
        let (code, _, errors) = finish(spawn(self, arguments));
        let errors = errors.replace(&self.root(), "@");
        assert!(
            code == 1 && parts.iter().all(|part| errors.contains(part)),
            "{errors:?} lacks one of {parts:?}"
        );
    }

    /// What a Python script prints, run in the lake's folder.
    #[track_caller]
    pub(crate) fn python(&self, script: &str) -> String {
        // deltalake's threads can abort an interpreter that is shutting down.
        let script = format!("{script}\nimport os, sys\nsys.stdout.flush()\nos._exit(0)");
        let done = Command::new("python3")
            .args(["-c", &script])
            .current_dir(self.root())
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&done.stderr);
        assert!(
            done.status.success(),
            "scripts/test installs the packages. {errors}"
        );
        String::from_utf8(done.stdout)
            .unwrap()
            .trim_end()
            .to_owned()
    }
}

/// What a command had written to standard error by the time that it was killed.
pub(crate) fn killed(lake: &Lake, arguments: &[&str]) -> String {
    let mut child = spawn(lake, arguments);
    std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(20..900)));
    child.kill().unwrap();
    let errors = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(
        !errors.contains("error") && !errors.contains("warning"),
        "{errors}"
    );
    errors
}
