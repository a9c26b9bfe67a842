//! CoreOS's `kubelet-wrapper`, `etcd-wrapper` and `flannel-wrapper`.
//!
//! A [`Recipe`] is what a wrapper's variables come to. It is turned into the words of `rkt run`,
//! which the ordinary grammar reads.

pub(crate) mod kubelet;
mod recipe;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use podrun_runtime::image::Image;
use podrun_runtime::spec::{HostPathType, Pod, Propagation};
use podrun_runtime::{Context, Error, Result, host, report};
pub(crate) use recipe::{Program, Recipe, Variables};

use crate::cli::{self, Globals, output};
use crate::rkt::value::volume::Kind;
use crate::rkt::{self, Line};

/// What the scripts exited with when a variable was missing.
const UNCONFIGURED: u8 = 1;

/// `words` are the wrapper's name and its arguments.
pub(crate) fn main(globals: Globals, words: Vec<String>) -> Result<ExitCode> {
    let (program, args) = match words.split_first() {
        Some((name, args)) if !name.starts_with('-') => (name.parse::<Program>()?, args),
        _ => {
            let asked = command().try_get_matches_from(
                ["wrapper"].into_iter().chain(words.first().map(String::as_str)),
            );
            return Ok(asked.map_or_else(cli::usage, |_| ExitCode::FAILURE));
        }
    };
    let variables = Variables::of_process()?;
    let recipe = match Recipe::read(program, &variables) {
        Ok(recipe) => recipe,
        // On standard output, where the scripts put it.
        Err(error) => {
            return output::print(format_args!("ERROR: {error:#}")).map(|()| UNCONFIGURED.into());
        }
    };
    if let Some(other) = variables.get("RKT").filter(|rkt| !is_podrun(rkt)) {
        recipe.deprecations.iter().try_for_each(output::print)?;
        recipe.make_directories()?;
        let words = recipe.words(args, true).into_iter().map(|word| word.text);
        let error = Command::new(other).args(globals.words()).args(words).exec();
        return Err(error).context(|| format!("RKT: cannot run {other}"));
    }
    let line = recipe.line(&globals, args, &variables)?;
    if line.help {
        return rkt::main(vec!["--help".to_owned()]);
    }
    let installation = &line.globals.load()?;
    let is_real = installation.dry_run.is_none();
    for deprecation in &recipe.deprecations {
        if is_real { output::print(deprecation)? } else { report::line(deprecation) }
    }
    let (mut request, mode) = line.into_request(installation)?;
    let (complete, seeks_kubelet) = (request.complete.take(), recipe.seeks_kubelet);
    request.complete = Some(Box::new(move |pod: &mut Pod, images: &[Option<&Image>]| {
        complete.map_or(Ok(()), |complete| complete(pod, images))?;
        if let (true, [app], [Some(image)]) = (seeks_kubelet, &mut pod.containers[..], images) {
            kubelet::find_program(&mut app.command, image);
        }
        Ok(())
    }));
    request.prepare_host = Some(Box::new(move || recipe.prepare_host()));
    cli::launch(installation, vec![request], mode)
}

/// For help, manuals and completions.
pub(crate) fn command() -> clap::Command {
    clap::Command::new("wrapper")
        .bin_name("podrun wrapper")
        .about("Run a program from an image, as CoreOS's wrapper for it did")
        .arg(clap::arg!(<PROGRAM> "The wrapper").value_parser(["kubelet", "etcd", "flannel"]))
        .arg(clap::arg!([ARGS]... "The program's own arguments").allow_hyphen_values(true))
        .after_help(
            "Example:\n  KUBELET_IMAGE=example.com/kubelet:v1.34.3 podrun wrapper kubelet --v=2",
        )
}

/// Whether `RKT` stands for this program: by a link, or by the path of an rkt that is gone.
fn is_podrun(rkt: &str) -> bool {
    match Path::new(rkt).canonicalize() {
        Ok(real) => {
            real.ends_with("podrun") || std::env::current_exe().is_ok_and(|own| own == real)
        }
        Err(_) => ["rkt", "podrun", "/usr/bin/rkt", "/bin/rkt"].contains(&rkt),
    }
}

impl Recipe {
    /// The command line, with what rkt's grammar has no words for.
    pub(crate) fn line(
        &self,
        globals: &Globals,
        args: &[String],
        variables: &Variables,
    ) -> Result<Line> {
        let typed = globals.words().into_iter().map(rkt::Word::typed);
        let mut line = rkt::scan(typed.chain(self.words(args, false)))?;
        for volume in &mut line.volumes {
            let Kind::Host { source, expect, propagation, .. } = &mut volume.kind else { continue };
            if self.directories.iter().any(|made| made == source) {
                *expect = HostPathType::DirectoryOrCreate;
            } else if volume.origin == Some(recipe::DEFAULTS) {
                *expect = HostPathType::Optional;
            }
            // It will be shared by the time that it is mounted.
            let is_state = self.program == Program::Kubelet && source == Path::new(kubelet::STATE);
            if is_state && *propagation == Some(Propagation::Bidirectional) {
                *propagation = Some(Propagation::AsShared);
            }
        }
        if self.program == Program::Kubelet
            && line.health.request.is_none()
            && kubelet::wants_watchdog(variables)?
        {
            line.imply(
                "health-url",
                &kubelet::health_url(&line, args, variables)?,
                Some("KUBELET_HEALTH_CHECK"),
            )?;
        }
        Ok(line)
    }

    fn prepare_host(&self) -> Result<()> {
        self.make_directories()?;
        if self.program == Program::Kubelet {
            host::share(Path::new(kubelet::STATE))
        } else {
            Ok(())
        }
    }

    /// On a read-only root some cannot be made. That matters only if one is to be mounted.
    fn make_directories(&self) -> Result<()> {
        if let Some(owner) = &self.owner
            && owner.uid.is_none()
        {
            return Err(Error::invalid(format!(
                "ETCD_USER: this host has no user {:?}",
                owner.name
            ))
            .with_help("create the user, or give a number"));
        }
        for path in self.directories.iter().filter(|path| !path.exists()) {
            if DirBuilder::new().recursive(true).mode(0o755).create(path).is_ok()
                && let Some(owner) = &self.owner
            {
                std::os::unix::fs::chown(path, owner.uid, None)
                    .context(|| format!("cannot give away {}", path.display()))?;
            }
        }
        Ok(())
    }
}
