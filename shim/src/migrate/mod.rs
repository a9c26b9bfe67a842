//! `podrun migrate`: prints the native unit for one that runs rkt or a wrapper.

mod unit;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use podrun_runtime::{Context, Error, Result, report};

use self::unit::{Setting, literal, quote};
use crate::cli::{Globals, output};
use crate::rkt::{self, Line, Word};
use crate::text;
use crate::wrapper::{Program, Recipe, Variables};

const PODRUN: &str = "/usr/bin/podrun";

/// The variables that only a wrapper reads, by how their names end.
const SPENT: [&str; 12] = [
    "RKT",
    "RKT_OPTS",
    "RKT_RUN_ARGS",
    "RKT_GLOBAL_ARGS",
    "RKT_STAGE1_ARG",
    "_IMAGE",
    "_IMAGE_TAG",
    "_IMAGE_URL",
    "_IMAGE_ARGS",
    "KUBELET_VERSION",
    "KUBELET_ACI",
    "KUBELET_HEALTH_CHECK",
];

/// Print the podrun unit for one that runs rkt or a CoreOS wrapper
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun migrate kubelet.service >/tmp/kubelet.service")]
pub(crate) struct Migrate {
    /// A unit's file, or the name of an installed unit. Its drop-ins are read too
    unit: PathBuf,
}

struct Migration {
    variables: Variables,
    notes: Vec<String>,
    /// The wrapper's variables have been written into a command.
    has_unwrapped: bool,
}

impl Migrate {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let settings = unit::load(&self.unit)?;
        let mut migration =
            Migration { variables: Variables::default(), notes: Vec::new(), has_unwrapped: false };
        migration.read_variables(&settings)?;
        let mut commands = Vec::new();
        for setting in &settings {
            commands.push(migration.command(setting).context(|| &setting.place)?);
        }
        if commands.iter().all(Option::is_none) {
            return Err(Error::invalid(format!("{} runs neither rkt nor a wrapper", self.unit.display()))
                .with_help("a command inside `sh -c` is not looked at; podrun installed as rkt runs it as it is"));
        }
        let mut sections: Vec<(&str, String)> = Vec::new();
        for (setting, command) in settings.iter().zip(commands) {
            if sections.iter().all(|(name, _)| *name != setting.section) {
                sections.push((&setting.section, String::new()));
            }
            let text = command.map_or_else(|| migration.keep(setting), Ok)?;
            sections
                .iter_mut()
                .filter(|(name, _)| *name == setting.section)
                .for_each(|(_, it)| *it += &text);
        }
        migration.notes.dedup();
        migration.notes.iter().for_each(report::note);
        // A comment that ended in a backslash would swallow the next line in some versions.
        let notes =
            migration.notes.iter().map(|note| format!("# Note: {}.\n", output::printable(note)));
        let sections = sections.iter().map(|(name, text)| format!("\n[{name}]\n{text}"));
        output::write(notes.chain(sections).collect::<String>().trim_start().as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Migration {
    /// Files are stronger than `Environment=`, wherever they stand.
    fn read_variables(&mut self, settings: &[Setting]) -> Result<()> {
        let with_key = |key: &'static str| {
            settings.iter().filter(move |it| it.section == "Service" && it.key == key)
        };
        for setting in with_key("Environment") {
            for word in unit::split(&setting.value).context(|| &setting.place)? {
                let pair = word
                    .split_once('=')
                    .map(|(key, value)| (key.to_owned(), value.replace("%%", "%")));
                if pair.as_ref().is_some_and(|(key, _)| is_spent(key))
                    && word.replace("%%", "").contains('%')
                {
                    self.notes.push(format!(
                        "{}: a % specifier is copied as plain text; put it back by hand",
                        setting.place
                    ));
                }
                self.variables.0.extend(pair);
            }
        }
        for Setting { value, .. } in with_key("EnvironmentFile") {
            let path = Path::new(value.trim_start_matches('-'));
            if !path.exists() {
                self.notes.push(format!(
                    "{} is not on this machine, so what it sets for rkt or a wrapper is left out",
                    path.display()
                ));
                continue;
            }
            let variables = unit::environment_file(&text::read(path)?);
            for (key, _) in variables.iter().filter(|(key, _)| is_spent(key)) {
                self.notes.push(format!("{key} is taken from {} as it is now", path.display()));
            }
            self.variables.0.extend(variables);
        }
        Ok(())
    }

    /// A setting as it was, but for the variables that nothing reads any more.
    fn keep(&self, Setting { key, value, .. }: &Setting) -> Result<String> {
        if key != "Environment" || !self.has_unwrapped {
            return Ok(format!("{key}={value}\n"));
        }
        let words = unit::split(value)?.into_iter();
        let kept = words.filter(|word| !word.split('=').next().is_some_and(is_spent));
        Ok(kept.map(|word| format!("Environment={}\n", quote(&word))).collect())
    }

    /// The lines that replace a command, unless it is none of rkt's.
    fn command(&mut self, Setting { key, value, .. }: &Setting) -> Result<Option<String>> {
        if !key.starts_with("Exec") {
            return Ok(None);
        }
        let command = value.trim_start_matches(['-', '+', '!']);
        let (prefix, words) = (&value[..value.len() - command.len()], unit::split(command)?);
        let Some((program, args)) = words.split_first() else { return Ok(None) };
        let name = program.rsplit('/').next().unwrap_or_default();
        let (before, words) = match name.strip_suffix("-wrapper").map(str::parse) {
            Some(Ok(program)) => self.unwrap(program, args)?,
            _ if name == "rkt" => (String::new(), self.direct(args)?),
            _ => {
                let mentions = |word: &String| word.split([' ', '/']).any(|part| part == "rkt");
                if args.iter().any(mentions) {
                    self.notes.push(format!("{key} calls rkt through {name}, which works while podrun is installed as rkt"));
                }
                return Ok(None);
            }
        };
        let is_long = words.len() > 4;
        let joint = |word: &String| {
            if is_long && (word.starts_with('-') || word.contains("://")) {
                " \\\n    "
            } else {
                " "
            }
        };
        let words: String =
            words.iter().map(|word| format!("{}{}", joint(word), quote(word))).collect();
        Ok(Some(format!("{before}{key}={prefix}{PODRUN}{words}\n")))
    }

    /// The words stay, since the grammar is the same.
    fn direct(&mut self, args: &[String]) -> Result<Vec<String>> {
        let words = self.expand(args)?;
        if rkt::first_word(&words)
            .is_some_and(|at| ["run", "prepare"].contains(&words[at].as_str()))
        {
            match rkt::scan(words.into_iter().map(Word::typed)) {
                Ok(line) => self.examine(&line),
                Err(error) => self.notes.push(format!("podrun would refuse this command: {error}")),
            }
        }
        Ok(args.to_vec())
    }

    /// Lines to put before the command, and its words.
    fn unwrap(&mut self, program: Program, args: &[String]) -> Result<(String, Vec<String>)> {
        let mut recipe = Recipe::read(program, &self.variables)?;
        let is_made = |source: &Path| recipe.directories.iter().any(|made| made == source);
        let absent = recipe
            .presets
            .iter()
            .map(|it| it.source.clone())
            .filter(|it| !Path::new(it).exists() && !is_made(Path::new(it)));
        for source in absent.collect::<Vec<_>>() {
            self.notes.push(format!(
                "the wrapper would mount {source}, which this machine lacks; it is left out"
            ));
            recipe.presets.retain(|preset| preset.source != source);
        }
        let line = recipe.line(&Globals::default(), &self.expand(args)?, &self.variables)?;
        self.examine(&line);
        let mut words: Vec<String> =
            recipe.words(&[], false).into_iter().map(|word| literal(&word.text)).collect();
        words
            .iter_mut()
            .filter(|it| *it == "--stage1-from-dir=stage1-fly.aci")
            .for_each(|it| *it = "--fly".to_owned());
        let watchdog =
            line.implied("health-url").map(|url| literal(&format!("--health-url={url}")));
        words.splice(words.len() - 1.., watchdog.into_iter().chain(["--".to_owned()]));
        for arg in args {
            // The wrapper's variables go, so one that the command names too is written out.
            match unit::references(arg).iter().any(|(name, _)| is_spent(name)) {
                true => {
                    words.extend(unit::expand(arg, &self.variables.0)?.iter().map(|it| literal(it)))
                }
                false => words.push(arg.clone()),
            }
        }
        if recipe.seeks_kubelet {
            self.notes.push("--exec=/kubelet suits hyperkube before 1.17; later images have /usr/local/bin/kubelet".to_owned());
        }
        self.has_unwrapped = true;
        let paths: Vec<_> =
            recipe.directories.iter().map(|it| quote(&literal(&it.to_string_lossy()))).collect();
        let mut before = format!("ExecStartPre=/bin/mkdir -p {}\n", paths.join(" "));
        before.extend(
            recipe
                .owner
                .and_then(|it| it.uid)
                .map(|uid| format!("ExecStartPre=/bin/chown {uid} {}\n", paths.join(" "))),
        );
        Ok((before, words))
    }

    fn expand(&self, args: &[String]) -> Result<Vec<String>> {
        let variables: &BTreeMap<_, _> = &self.variables.0;
        Ok(args
            .iter()
            .map(|arg| unit::expand(arg, variables))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// Notes the traps in a command, and what podrun does otherwise than rkt did.
    fn examine(&mut self, line: &Line) {
        let mounts = || line.mounts.iter().chain(line.apps.iter().flat_map(|app| &app.mounts));
        for target in mounts().map(|mount| mount.target.as_str()).filter(|it| it.starts_with("/~"))
        {
            self.notes.push(format!(
                "nothing expands the ~ in the target {}: it is a directory of that name in the container's /",
                &target[1..]
            ));
        }
        let sets_resolver = mounts().any(|mount| mount.target.as_str() == "/etc/resolv.conf");
        let has_limits = line.apps.iter().any(|app| app.spec.resources != Default::default());
        let differences = [
            (
                !sets_resolver && !line.gives("dns"),
                "the pod gets the host's resolvers; --dns=none keeps the image's",
            ),
            (
                mounts().next().is_some(),
                "a mounted file follows its source when that is replaced; follow=false pins it",
            ),
            (
                line.is_fly(),
                "fly has a mount namespace, and podrun stays as the unit's main process",
            ),
            (line.is_fly() && has_limits, "limits apply under fly, where rkt ignored them"),
            (
                line.gives("uuid-file-save"),
                "a pod leaves no mounts behind, so removing it by its UUID is optional",
            ),
        ];
        self.notes.extend(
            differences.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned()),
        );
        self.notes.extend(line.notes.iter().cloned());
    }
}

fn is_spent(key: &str) -> bool {
    Variables::is_wrappers(key) && SPENT.iter().any(|end| key.ends_with(end))
}
