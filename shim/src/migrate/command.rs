//! Rewrites a unit's settings, and prints the result.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;

use podrun_runtime::{Context, Error, Result, report};

use super::exec::Rewriter;
use super::exec_line::split_commands;
use super::unit::{self, Setting};
use super::variables::{self, is_obsolete};
use super::{engine_unit, quadlet, words};
use crate::cli::output;

/// Print the podrun unit for one that runs rkt, a CoreOS wrapper, docker or podman, or for a Quadlet
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun migrate kubelet.service >/tmp/kubelet.service")]
pub(crate) struct Migrate {
    /// A unit's file, or the name of an installed unit. Its drop-ins are read too
    unit: PathBuf,
}

/// A section of the new unit.
struct Section<'a> {
    name: &'a str,
    lines: String,
}

impl Migrate {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let path = unit::find(&self.unit)?;
        if path
            .extension()
            .is_some_and(|it| ["pod", "network", "image", "build"].map(OsStr::new).contains(&it))
        {
            return Err(Error::invalid(format!(
                "{} is a kind of Quadlet file that podrun cannot convert",
                path.display()
            ))
            .with_help(
                "migrate each .container file; for several containers in one pod, write a manifest",
            ));
        }
        let mut settings = unit::load(&path)?;
        let mut notes = Vec::new();
        let is_quadlet = quadlet::to_service(&path, &mut settings, &mut notes)?;
        let settings: Vec<Setting> = settings.into_iter().flat_map(one_command_each).collect();
        let environment = variables::read(&settings, &mut notes)?;
        let mut rewriter = Rewriter { environment, notes, replaced_wrapper: false };
        let mut commands = Vec::new();
        for setting in &settings {
            commands.push(rewriter.rewrite(setting).context(|| &setting.place)?);
        }
        engine_unit::rewrite(&settings, &rewriter.environment, &mut commands, &mut rewriter.notes)?;
        if commands.iter().all(Option::is_none) && !is_quadlet {
            let message = format!(
                "{} runs neither rkt nor a wrapper, and has no `docker run` or `podman run`",
                path.display()
            );
            return Err(Error::invalid(message).with_help(
                "a command inside `sh -c` is not looked at; podrun installed as rkt runs it as it is",
            ));
        }

        let mut sections = Vec::new();
        for (setting, command) in settings.iter().zip(commands) {
            let lines = match command {
                Some(lines) => lines,
                None => copy(setting, rewriter.replaced_wrapper)?,
            };
            append(&mut sections, &setting.section, lines);
        }
        let mut seen = BTreeSet::new();
        rewriter.notes.retain(|note| seen.insert(note.clone()));
        for note in &rewriter.notes {
            report::note(note);
        }
        output::write(render(&rewriter.notes, &sections).as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn one_command_each(setting: Setting) -> Vec<Setting> {
    if !setting.is_command() {
        return vec![setting];
    }
    let commands = split_commands(&setting.value).into_iter();
    commands.map(|command| Setting { value: command.to_owned(), ..setting.clone() }).collect()
}

/// A setting as it was. Once a wrapper is replaced, the variables that only it read are left out.
fn copy(setting: &Setting, replaced_wrapper: bool) -> Result<String> {
    if setting.key != "Environment" || !replaced_wrapper {
        return Ok(format!("{}={}\n", setting.key, setting.value));
    }
    let mut lines = String::new();
    for assignment in words::split(&setting.value)? {
        let key = assignment.split('=').next().unwrap_or_default();
        if !is_obsolete(key) {
            lines += &format!("Environment={}\n", words::quote(&assignment));
        }
    }
    Ok(lines)
}

fn append<'a>(sections: &mut Vec<Section<'a>>, name: &'a str, lines: String) {
    match sections.iter_mut().find(|section| section.name == name) {
        Some(section) => section.lines += &lines,
        None => sections.push(Section { name, lines }),
    }
}

fn render(notes: &[String], sections: &[Section<'_>]) -> String {
    let mut text = String::new();
    for note in notes {
        // Without the full stop a note could end in a backslash, which continues the comment.
        text += &format!("# Note: {}.\n", output::printable(note));
    }
    for Section { name, lines } in sections {
        text += &format!("\n[{name}]\n{lines}");
    }
    // systemd reads `\uXXXX` in a command or a variable as the character itself.
    output::escape_for_terminals(text.trim_start())
}
