//! The table of flags as clap commands, for help, manuals and completions. Nothing is parsed here.

use clap::{Arg, ArgAction, Command};

use super::flag::{Effect, Flag, Takes};
use super::line::Verb;
use super::table::FLAGS;

const GRAMMAR: &str = "[OPTIONS] IMAGE [OPTIONS] [-- ARGS... [---]] [IMAGE ...]...";

const RUN_NOTES: &str = "\
Every word that is neither a flag nor a flag's value is an image. `--` starts the arguments of the
image before it, which follow the image's own, and `---` ends them. The word `run` may be left out.
rkt's other flags are understood too: a --stage1-* that names fly means --fly.

Examples:
  podrun run --net=host busybox --exec=echo -- hello
  podrun run --volume data,kind=host,source=/srv --mount volume=data,target=/data busybox";

pub(super) fn command(verb: Verb) -> Command {
    let (about, operands, notes) = match verb {
        Verb::Run => ("Run images as a pod", GRAMMAR.to_owned(), RUN_NOTES),
        Verb::Prepare => (
            "Store a pod to be run later, and print its UUID",
            GRAMMAR.to_owned(),
            "Example:\n  podrun run-prepared $(podrun prepare busybox --exec=date)",
        ),
        Verb::RunPrepared => (
            "Run a pod that was prepared",
            "[OPTIONS] UUID".to_owned(),
            "Example:\n  podrun run-prepared --net=host $(podrun prepare busybox --exec=date)",
        ),
        Verb::Bundle => (
            "Write an OCI bundle for one image, and run nothing",
            "DIR [OPTIONS] IMAGE [OPTIONS] [-- ARGS...]".to_owned(),
            "Example:\n  podrun bundle ./hello --net=host busybox --exec=echo -- hello",
        ),
    };
    let operand = verb.operand().map(|name| {
        let help = if verb == Verb::Bundle { "Where to write it" } else { "Or a prefix of it" };
        Arg::new(name).help(help)
    });
    let images = (verb != Verb::RunPrepared).then(|| {
        Arg::new("IMAGE").num_args(1..).help("A name, docker://NAME, an id, or an image's file")
    });
    Command::new(verb.name())
        .about(about)
        .override_usage(format!("podrun {} {operands}", verb.name()))
        .after_help(notes)
        .args(operand.into_iter().chain(images))
        .args(FLAGS.iter().filter(|flag| flag.suits(verb)).map(arg))
}

fn arg(flag: &Flag) -> Arg {
    let heading = match flag.effect {
        Effect::App(_) => "Options for the image before them",
        _ => "Options for the pod",
    };
    let arg = Arg::new(flag.name).long(flag.name).help(flag.help).help_heading(heading);
    let arg = arg.hide(flag.hidden);
    match flag.takes {
        Takes::Switch => arg.action(ArgAction::SetTrue),
        Takes::Value(form) => arg.value_name(form).action(ArgAction::Append),
        Takes::Attached(form) => arg.value_name(form).num_args(0..=1).require_equals(true),
    }
}
