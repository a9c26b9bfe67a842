//! What every front end shares: the global flags, getting images, starting pods and printing.

mod config;
pub(crate) mod dry_run;
pub(crate) mod duration;
pub(crate) mod globals;
pub(crate) mod image;
mod installation;
mod launch;
pub(crate) mod output;

use std::process::ExitCode;

pub(crate) use globals::Globals;
pub(crate) use installation::{DryRun, Insecure, Installation};
pub(crate) use launch::{Mode, Request, launch};

/// Prints the help or the usage error that clap came to, and gives the status to exit with.
pub(crate) fn usage(error: clap::Error) -> ExitCode {
    let _ = error.print();
    ExitCode::from(if error.use_stderr() { 254 } else { 0 })
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let reach = (word.chars().count() / 3).clamp(1, 3);
    (candidates.into_iter())
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= reach)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= reach)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
