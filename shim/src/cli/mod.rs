//! The command line: global flags, the choice of a command, and the commands on existing pods.

mod check;
mod config;
pub(crate) mod dry_run;
pub(crate) mod duration;
pub(crate) mod globals;
pub(crate) mod image;
mod installation;
mod launch;
mod manuals;
pub(crate) mod output;
mod pods;
mod tree;

use std::path::Path;
use std::process::ExitCode;

pub(crate) use globals::Globals;
pub(crate) use installation::{DryRun, Insecure, Installation};
pub(crate) use launch::{Mode, Request, launch};
use podrun_runtime::{Error, Result};

use crate::{agent, rkt, wrapper};

/// Runs the command that this process's arguments name.
pub(crate) fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args_os();
    let program = arguments.next().unwrap_or_default();
    let words = arguments
        .map(|word| word.into_string())
        .collect::<Result<Vec<_>, _>>()
        .map_err(|word| Error::invalid(format!("the argument {word:?} is not UTF-8")))?;
    let name = Path::new(&program).file_name().and_then(|name| name.to_str());
    match name.and_then(|name| name.strip_suffix("-wrapper")) {
        Some(kind) => wrapper::main(Globals::default(), [vec![kind.to_owned()], words].concat()),
        None => dispatch(words),
    }
}

/// Runs the command that `words` name. Only the commands that clap parses pay for its tree.
pub(crate) fn dispatch(mut words: Vec<String>) -> Result<ExitCode> {
    let Some(at) = rkt::first_word(&words) else {
        return tree::main(words);
    };
    let takes_raw_words = match words.get(at).map_or("", String::as_str) {
        "wrapper" => wrapper::main,
        "agent" => agent::main,
        word if tree::parses(word) => return tree::main(words),
        _ => return tree::refuse_misspelling(&words, at).and_then(|()| rkt::main(words)),
    };
    let rest = words.split_off(at + 1);
    words.pop();
    match tree::globals(words) {
        Ok(globals) => takes_raw_words(globals, rest),
        Err(error) => Ok(usage(error)),
    }
}

/// Prints the help or the usage error that clap came to, and gives the status to exit with.
pub(crate) fn usage(error: clap::Error) -> ExitCode {
    let _ = error.print();
    ExitCode::from(if error.use_stderr() { 254 } else { 0 })
}

/// Does `action` for every item, even after a failure, and reports each that fails.
fn for_each<T>(items: &[T], action: impl Fn(&T) -> Result<()>) -> Result<ExitCode> {
    let failures = items.iter().filter_map(|item| action(item).err()).inspect(Error::report);
    Ok(failures.fold(ExitCode::SUCCESS, |_, error| error.exit_status().into()))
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
