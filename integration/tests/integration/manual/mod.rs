//! The manual, read as Markdown and held against the real programs.
//!
//! A comment on the line before a fenced block says what is done with it:
//!
//! | Mark | Meaning |
//! |---|---|
//! | `run` | It is run in the page's shell, and every command must succeed |
//! | `run: exits N` | The same, but a command must end it by exiting with N |
//! | `run: eventually` | It only looks, so it is repeated until it prints what the page shows |
//! | `output` | It is all that the block before prints, apart from white space |
//! | `output, varying: A \| B` | The same, but any text may stand in place of A and of B |
//! | `file: PATH` | It is saved there, for the blocks after it |
//! | `step: NAME` | A script in `integration/hosts` runs it in the guest |
//! | `not run: REASON` | It cannot run on a throwaway host |
//!
//! A `console` block needs no mark: it is one command after `$ `, and then its output.

mod commands;
mod examples;
mod links;
mod marks;
mod output;
mod page;
mod registry;
mod setup;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    let parts = [commands::tests, examples::tests, links::tests, marks::tests, output::tests];
    parts.iter().flat_map(|part| part()).collect()
}
