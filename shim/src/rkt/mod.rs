//! rkt's command line: `run`, `prepare`, `run-prepared` and `bundle`.
//!
//! [`scan`] reads words into a [`Line`], by the flags in [`table`]. [`translate`] makes a pod of
//! that, and completes it once its images are known.

mod flag;
mod help;
mod line;
mod manifest;
mod mounts;
#[cfg(test)]
mod properties;
mod scan;
mod table;
mod translate;
pub(crate) mod value;
mod word;

use std::path::Path;
use std::process::ExitCode;

pub(crate) use line::Line;
use line::Verb;
use podrun_runtime::{Error, ErrorKind, Result, report};
pub(crate) use scan::{first_word, scan};
pub(crate) use word::Word;

use crate::cli::{self, Globals, Installation, Request, dry_run, output};

/// Runs one of this grammar's commands. The words include its name, unless that is `run`.
pub(crate) fn main(words: Vec<String>) -> Result<ExitCode> {
    let mut line = scan(words.into_iter().map(Word::typed))?;
    let verb = line.verb.unwrap_or_default();
    if line.help {
        let mut command = <Globals as clap::Args>::augment_args(help::command(verb));
        return output::write(command.render_help().to_string().as_bytes())
            .map(|()| ExitCode::SUCCESS);
    }
    let operand = match (verb.operand(), line.operand.take()) {
        (Some(name), None) => {
            return Err(Error::invalid(format!("no {name} is given"))
                .with_help(format!("see `podrun {} --help`", verb.name())));
        }
        (_, operand) => operand.unwrap_or_default(),
    };
    let installation = &line.globals.load()?;
    if verb == Verb::RunPrepared {
        return run_prepared(installation, &operand, line);
    }
    let (request, mode) = line.into_request(installation)?;
    if verb == Verb::Run || installation.dry_run.is_some() {
        return cli::launch(installation, vec![request], mode);
    }
    let (pod, images) = request.resolve(installation)?;
    match verb {
        Verb::Bundle => installation.runtime.bundle(Path::new(&operand), pod, &images)?,
        _ => output::print(&installation.runtime.prepare(pod, &images)?.record().id)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// These commands, for help, manuals and completions.
pub(crate) fn commands() -> Vec<clap::Command> {
    Verb::ALL.map(help::command).into()
}

fn run_prepared(installation: &Installation, name: &str, mut line: Line) -> Result<ExitCode> {
    line.check_flags()?;
    let runtime = &installation.runtime;
    let handle = runtime.find(name)?;
    let mut pod = handle.prepared()?;
    line.surround(&mut pod)?;
    line.notes.iter().for_each(report::note);
    if let Some(format) = installation.dry_run {
        return dry_run::show(installation, vec![Request::new(pod)], format);
    }
    // By id, since a name may have been given to another image meanwhile.
    let store = runtime.images()?;
    let images = handle.record().containers.iter().map(|app| {
        store.find(&app.image_id)?.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the image {} is no longer stored", app.image))
                .with_help("prepare the pod again")
        })
    });
    let images = images.collect::<Result<Vec<_>>>()?;
    if !line.mode.detach {
        return Err(runtime.run(pod, &images, line.mode.options));
    }
    output::print(&runtime.spawn(pod, &images, line.mode.options)?.record().id)?;
    Ok(ExitCode::SUCCESS)
}
