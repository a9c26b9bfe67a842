//! Running a program to its end. Each command and what it printed go to the test's own output,
//! which is shown if the test fails.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::paths;
use crate::running::Running;

/// A command that has not started yet. It reads `/dev/null`, and its output is collected.
#[derive(Debug)]
#[must_use = "a command does nothing until it is run"]
pub struct Cmd {
    command: Command,
    input: Option<Vec<u8>>,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// Its exit status, or minus the signal that ended it.
    pub status: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Cmd {
    /// A program, found among those under test or else on `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.env("PATH", paths::search_path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, input: None }
    }

    /// A program and its arguments, split as by [`Cmd::words`].
    pub fn line(line: impl AsRef<str>) -> Self {
        let words = split(line.as_ref());
        Self::new(&words[0]).args(&words[1..])
    }

    /// Adds arguments, split at white space except inside 'single quotes'. No shell is involved.
    pub fn words(self, line: impl AsRef<str>) -> Self {
        self.args(split(line.as_ref()))
    }

    /// Adds one argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.arg(argument))
    }

    /// Adds arguments.
    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.with(|command| command.args(arguments))
    }

    /// Sets a variable.
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.env(name, value))
    }

    /// Sets the working directory.
    pub fn dir(self, directory: impl AsRef<Path>) -> Self {
        self.with(|command| command.current_dir(directory))
    }

    /// Runs it as `nobody`, if this is root.
    pub fn unprivileged(self) -> Self {
        if !rustix::process::geteuid().is_root() {
            return self;
        }
        self.with(|command| command.uid(65534).gid(65534))
    }

    /// Gives it these bytes as its whole input.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self.open_input()
    }

    /// Keeps its input open, for [`Running::send`].
    pub fn open_input(self) -> Self {
        self.with(|command| command.stdin(Stdio::piped()))
    }

    /// Changes anything else, such as where a stream goes.
    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    /// The bare command, for a caller that runs it in its own way.
    pub fn into_command(self) -> Command {
        self.command
    }

    /// Starts it.
    #[track_caller]
    pub fn spawn(self) -> Running {
        Running::start(self.command, self.input)
    }

    /// Runs it to its end, however that goes.
    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    /// Runs it, requires success, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.run().ok()
    }

    /// Runs it, requires success, and parses its standard output.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).expect("the output is not JSON")
    }

    /// Runs it, and requires this status and each of `phrases` on standard error.
    #[track_caller]
    pub fn fails(self, status: i32, phrases: &[&str]) -> Output {
        self.run().fails(status, phrases)
    }
}

impl Output {
    /// Requires success, and returns the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "the command failed: {}", self.stderr);
        self.stdout
    }

    /// Requires this status, and each of `phrases` on standard error.
    #[track_caller]
    pub fn fails(self, status: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status, status, "wrong exit status; it said: {}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "{phrase:?} is not in: {}", self.stderr);
        }
        self
    }
}

fn split(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quoted) = (Vec::new(), None::<String>, false);
    for letter in line.chars() {
        match letter {
            '\'' => {
                quoted = !quoted;
                word.get_or_insert_default();
            }
            _ if letter.is_whitespace() && !quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    assert!(!quoted, "a quote is left open in: {line}");
    words.extend(word);
    words
}
