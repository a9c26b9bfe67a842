//! Words of a command line, and errors that point at them.

use std::fmt::Display;

use podrun_runtime::Error;

use crate::cli::nearest;
use crate::cli::output::printable;

/// The variable that a word came from, or `None` for one that was typed.
pub(crate) type Origin = Option<&'static str>;

/// One word of a command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Word {
    pub(crate) text: String,
    pub(crate) origin: Origin,
}

impl Word {
    /// A word that stood on the command line itself.
    pub(crate) fn typed(text: impl Into<String>) -> Self {
        Self { text: text.into(), origin: None }
    }

    /// The word, as the subject of a message.
    pub(super) fn cite(&self) -> String {
        cite(&self.text, self.origin)
    }
}

/// Names some words and the variable that they came from, as the subject of a message.
pub(super) fn cite(words: impl Display, origin: Origin) -> String {
    let words = printable(&words.to_string());
    match origin {
        Some(variable) => format!("{words} (in {variable})"),
        None => words,
    }
}

/// The error for a word that is none of `choices`. It offers the nearest, or else all of them.
pub(super) fn not_one_of(what: &str, word: &str, choices: &[&str]) -> Error {
    let help = match nearest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean {choice}?"),
        None => format!("choose from: {}", choices.join(", ")),
    };
    Error::invalid(format!("there is no {what} {word:?}")).with_help(help)
}
