//! The one error type: what was being done, to what, why it failed and, when known, the cure.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The classes of failure that a caller may branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is malformed, or asks for something that cannot work.
    Invalid,
    /// The pod, container or image does not exist.
    NotFound,
    /// Something of that name exists already.
    Exists,
    /// The pod or container is in the wrong state for the request.
    WrongState,
    /// The host policy, or a lack of privilege, forbids it.
    Denied,
    /// podrun or this host lacks the feature.
    Unsupported,
    /// The container's command is not in its image.
    CommandNotFound,
    /// The container's command exists, and cannot be run.
    CommandNotExecutable,
    /// A deadline passed, or the caller cancelled the request.
    TimedOut,
    /// Anything else.
    Failed,
}

/// A failure, worded for the person who has to mend it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    /// An error in what the user asked for.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error that no caller branches on.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// The bare cause, for a caller that adds the action with [`Error::about`].
    pub(crate) fn from_errno(errno: rustix::io::Errno) -> Self {
        describe(&errno)
    }

    /// Adds the cure.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Changes the kind.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// Puts `subject: ` in front of the message.
    #[must_use]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cure, if one is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// The status that a program exits with for this error: a shell's for a command that cannot
    /// be found or run, and otherwise rkt's for a failure of its own.
    pub fn exit_status(&self) -> u8 {
        match self.kind {
            ErrorKind::CommandNotFound => 127,
            ErrorKind::CommandNotExecutable => 126,
            _ => 254,
        }
    }

    /// Logs the error and its cure.
    pub fn report(&self) {
        super::report::error(self);
    }
}

/// The message; with `{:#}`, also a `help:` line.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) if f.alternate() => write!(f, "\nhelp: {help}"),
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// Names the action that a failed call was part of.
pub trait Context<T> {
    /// Turns a failure into `ACTION: CAUSE`. An [`Error`] keeps its kind and its cure.
    fn context<S: fmt::Display>(self, action: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn context<S: fmt::Display>(self, action: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| failure_of(&action(), &error))
    }
}

/// It is not generic, so that the thousand callers of `context` share one copy.
#[cold]
#[inline(never)]
fn failure_of(action: &dyn fmt::Display, error: &(dyn std::error::Error + 'static)) -> Error {
    describe(error).about(action)
}

fn describe(error: &(dyn std::error::Error + 'static)) -> Error {
    if let Some(own) = error.downcast_ref::<Error>() {
        return own.clone();
    }
    if let Some(errno) = error.downcast_ref::<nix::Error>() {
        return describe(&io::Error::from(*errno));
    }
    let mut text = plain(error);
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = plain(cause);
        if !text.to_lowercase().contains(&cause.to_lowercase()) {
            text = format!("{text}: {cause}");
        }
    }
    Error::failed(text)
}

/// "No such file or directory (os error 2)" reads "no such file or directory" mid-sentence.
fn plain(error: &dyn std::error::Error) -> String {
    let text = error.to_string();
    let Some((words, _)) = text.rsplit_once(" (os error ") else { return text };
    let mut words = words.to_owned();
    if let Some(first) = words.get_mut(..1) {
        first.make_ascii_lowercase();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_error_reads_as_one_sentence() {
        let expected = "cannot open /x: no such file or directory";
        let action = || "cannot open /x";
        for error in [
            Err::<(), _>(io::Error::from_raw_os_error(2)).context(action),
            Err(rustix::io::Errno::NOENT).context(action),
            Err(nix::Error::ENOENT).context(action),
        ] {
            assert_eq!(error.unwrap_err().to_string(), expected);
        }
    }

    #[test]
    fn context_keeps_the_kind_and_the_cure() {
        let inner = Error::new(ErrorKind::CommandNotFound, "no /x").with_help("add it");
        let error = Err::<(), _>(inner).context(|| "app a").unwrap_err();
        assert_eq!(format!("{error:#}"), "app a: no /x\nhelp: add it");
        assert_eq!(error.exit_status(), 127);
    }
}
