//! Running the lab's command-line tools.

use std::io::{Seek, Write};
use std::process::Command;

/// What a command printed, or else its complaint.
pub fn try_run(words: &[&str], input: &[u8]) -> Result<String, String> {
    // A file, because a pipe could fill up while the command waits for its own output to be read.
    let mut stdin = tempfile::tempfile().expect("create a file");
    stdin.write_all(input).and_then(|()| stdin.rewind()).expect("write a command's input");
    let line = words.join(" ");
    let output =
        Command::new(words[0]).args(&words[1..]).stdin(stdin).output().map_err(|error| format!("`{line}`: {error}"))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(format!("`{line}` ended with {}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim()))
    }
}

#[track_caller]
pub fn run(words: &[&str]) -> String {
    run_with_input(words, b"")
}

#[track_caller]
pub fn run_with_input(words: &[&str], input: &[u8]) -> String {
    match try_run(words, input) {
        Ok(output) => output,
        Err(error) => panic!("{error}"),
    }
}
