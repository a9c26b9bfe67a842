//! rkt's command line.

use std::process::ExitCode;

use podrun_runtime::Result;

use crate::cli::Globals;

/// The index of the first word that is no flag and no flag's value.
pub(crate) fn first_word(words: &[String]) -> Option<usize> {
    let mut at = 0;
    while let Some(flag) = words.get(at)?.strip_prefix('-') {
        let flag = Globals::flag(flag.trim_start_matches('-'));
        at += 1 + usize::from(flag.is_some_and(|flag| flag.takes_word()));
    }
    Some(at)
}

pub(crate) fn main(_words: Vec<String>) -> Result<ExitCode> {
    unimplemented!()
}

pub(crate) fn commands() -> Vec<clap::Command> {
    Vec::new()
}
