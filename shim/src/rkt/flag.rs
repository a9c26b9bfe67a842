//! What there is to know about one flag of `run`. The flags themselves are in [`super::table`].

use podrun_runtime::Result;

use super::line::{App, Line, Verb};
use super::table::FLAGS;

/// One flag. Parsing, help, suggestions, manuals and completions all read this.
#[derive(Debug)]
pub(super) struct Flag {
    /// Without its dashes.
    pub(super) name: &'static str,
    pub(super) takes: Takes,
    pub(super) help: &'static str,
    pub(super) effect: Effect,
    pub(super) stage: Stage,
    /// Whether a repeat is an error. Otherwise it adds to or replaces the earlier value.
    pub(super) once: bool,
    /// Whether help leaves it out, as it does an old spelling.
    pub(super) hidden: bool,
}

/// What follows a flag's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Takes {
    /// Nothing, or `=` and a boolean.
    Switch,
    /// A value of this form, after `=` or as the next word.
    Value(&'static str),
    /// A value of this form, only ever after `=`. Without one it is `default`.
    Attached(&'static str),
}

/// What a flag does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    /// It changes the pod, wherever it stands.
    Pod(fn(&mut Line, &str) -> Result<()>),
    /// It changes the app whose image stands before it.
    App(fn(&mut App, &str) -> Result<()>),
    /// Nothing, for the reason that its help gives.
    None,
    /// Running without it would be less safe than the user asked for. The text is the cure.
    Refused(&'static str),
}

/// The half of `run` that a flag belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It says what the apps are, which a prepared pod has settled.
    Prepare,
    /// It says what surrounds them, which either half may.
    Either,
    /// It says how the pod is supervised.
    Start,
}

impl Flag {
    pub(super) const fn new(
        name: &'static str,
        takes: Takes,
        help: &'static str,
        effect: Effect,
    ) -> Self {
        Self { name, takes, help, effect, stage: Stage::Prepare, once: false, hidden: false }
    }

    pub(super) const fn at(mut self, stage: Stage) -> Self {
        self.stage = stage;
        self
    }

    pub(super) const fn once(mut self) -> Self {
        self.once = true;
        self
    }

    pub(super) const fn hidden(mut self) -> Self {
        self.hidden = true;
        self
    }

    /// The flag with this name, which has no dashes. Old spellings lead to the current flag.
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        let name = match name {
            "cap-retain" => "caps-retain",
            "cap-remove" => "caps-remove",
            name => name,
        };
        FLAGS.iter().find(|flag| flag.name == name)
    }

    /// Whether the next word is its value, when no `=` gives one.
    pub(super) fn takes_word(&self) -> bool {
        matches!(self.takes, Takes::Value(_))
    }

    /// Whether it may be given to this command.
    pub(super) fn suits(&self, verb: Verb) -> bool {
        match (self.stage, verb) {
            _ if self.name == "quiet" => verb == Verb::Prepare,
            (_, Verb::Run) | (Stage::Either, _) => true,
            (Stage::Prepare, verb) => verb != Verb::RunPrepared,
            (Stage::Start, verb) => verb != Verb::Prepare,
        }
    }
}
