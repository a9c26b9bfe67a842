//! The subcommands and flags of the command lines that no example runs, against `--help`.

use std::collections::HashMap;

use podrun_integration::{Cmd, Host, Test, tests};

use super::page::Page;

pub(super) fn tests() -> Vec<Test> {
    tests![
        every_subcommand_and_flag_in_the_manual_exists.rootless(),
        a_subcommand_or_flag_that_does_not_exist_is_found.rootless(),
    ]
}

fn every_subcommand_and_flag_in_the_manual_exists(_: &Host) {
    let mut helps = Helps::default();
    let mut unknown = Vec::new();
    for page in Page::all() {
        let blocks = page.blocks.iter().filter(|block| block.language == "sh" && !block.is_run());
        let blocks = blocks.map(|block| block.text.replace("\\\n", " "));
        let spans = page.code_spans().map(|span| span.replace('\n', " "));
        for text in blocks.chain(spans) {
            let found = helps.unknown_in(&text);
            unknown.extend(found.iter().map(|words| format!("{}: {words}", page.path)));
        }
    }
    assert!(helps.0.len() > 1, "no command line was found");
    assert!(unknown.is_empty(), "these do not exist:\n{}", unknown.join("\n"));
}

fn a_subcommand_or_flag_that_does_not_exist_is_found(_: &Host) {
    let mut helps = Helps::default();
    for (text, unknown) in [
        ("sudo podrun --dir /d image gc --grace-period=0s | grep --count x", ""),
        ("podrun run busybox --exec ls -- --all  # podrun has no --all", ""),
        ("podrun logs -f POD", ""),
        ("podrun image prune", "podrun image prune"),
        ("true && podrun logs --tai=3 POD", "podrun logs --tai"),
        ("ExecStart=/usr/bin/podrun run --network=host busybox", "podrun run --network"),
        ("x=$(podrun-cri --fault f.toml)", "podrun-cri --fault"),
    ] {
        assert_eq!(helps.unknown_in(text).join(", "), unknown, "{text}");
    }
}

/// The `--help` of each command that has been met, such as `podrun image gc`.
#[derive(Default)]
struct Helps(HashMap<String, String>);

impl Helps {
    /// Each call in some shell text that has an unknown word, up to that word.
    fn unknown_in(&mut self, text: &str) -> Vec<String> {
        let lines = text.lines().filter_map(|line| line.split(" #").next());
        let commands = lines.flat_map(|line| line.split(['|', '&', ';', '(', ')', '\'', '"']));
        commands.filter_map(|command| self.unknown_word(command)).collect()
    }

    fn unknown_word(&mut self, line: &str) -> Option<String> {
        let mut words = line.split_whitespace().skip_while(|word| *word == "sudo");
        let program = words.next()?.rsplit(['=', '/']).next()?;
        if program != "podrun" && program != "podrun-cri" {
            return None;
        }
        let mut command = program.to_owned();
        while let Some(word) = words.next() {
            let help = self.of(&command);
            let word = word.trim_matches(['[', ']']);
            if word == "--" {
                break;
            }
            if word.starts_with('-') && word != "-" {
                let flag = word.split('=').next()?;
                let Some(entry) = flag_entry(help, flag) else {
                    return Some(format!("{command} {flag}"));
                };
                if flag == word && entry.contains(&format!("{flag} <")) {
                    words.next();
                }
            } else if help.contains("\nCommands:\n") {
                // A word in capitals stands for any command, or for an image after an implied `run`.
                if word.starts_with(char::is_uppercase) {
                    break;
                }
                let is_known = has_subcommand(help, word);
                command = format!("{command} {word}");
                if !is_known {
                    return Some(command);
                }
            }
        }
        None
    }

    fn of(&mut self, command: &str) -> &str {
        let ask = || Cmd::line(command).arg("--help").ok();
        self.0.entry(command.to_owned()).or_insert_with(ask)
    }
}

/// The line that introduces a flag, such as `  -f, --follow`.
fn flag_entry<'a>(help: &'a str, flag: &str) -> Option<&'a str> {
    let mut entries =
        help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    entries.find(|line| {
        let words = line.split([' ', ',', '[']).filter(|word| !word.is_empty());
        words.take_while(|word| word.starts_with('-')).any(|name| name == flag)
    })
}

fn has_subcommand(help: &str, name: &str) -> bool {
    let list = help.lines().skip_while(|line| *line != "Commands:");
    list.take_while(|line| !line.is_empty()).any(|line| line.starts_with(&format!("  {name} ")))
}
