//! `podrun` itself: the choice of a command, and the commands on stored pods and images.

mod check;
mod image;
mod manuals;
mod pods;
mod tree;

use std::path::Path;
use std::process::ExitCode;

use podrun_runtime::{Error, Result};

use crate::cli::{Globals, usage};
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
fn dispatch(mut words: Vec<String>) -> Result<ExitCode> {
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

/// Does `action` for every item, even after a failure, and reports each that fails.
fn for_each<T>(items: &[T], action: impl Fn(&T) -> Result<()>) -> Result<ExitCode> {
    let failures = items.iter().filter_map(|item| action(item).err()).inspect(Error::report);
    Ok(failures.fold(ExitCode::SUCCESS, |_, error| error.exit_status().into()))
}
