//! Writes the manual pages and the shell completions, for `make install`.

use std::fs;
use std::io;
use std::path::Path;

use clap_complete::Shell;

/// Fills `share`, which is laid out as `/usr/share` is.
pub(super) fn write(programs: [clap::Command; 2], share: &Path) -> io::Result<()> {
    for mut program in programs {
        let name = program.get_name().to_owned();
        fs::create_dir_all(share.join("man/man8"))?;
        pages(&program.clone().disable_help_subcommand(true), &name, &share.join("man/man8"))?;
        for (shell, directory, file) in [
            (Shell::Bash, "bash-completion/completions", name.clone()),
            (Shell::Zsh, "zsh/vendor-completions", format!("_{name}")),
            (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut program, &name, &mut script);
            fs::create_dir_all(share.join(directory))?;
            fs::write(share.join(directory).join(file), script)?;
        }
    }
    Ok(())
}

/// `words` is how the command is called.
fn pages(command: &clap::Command, words: &str, directory: &Path) -> io::Result<()> {
    let name = words.replace(' ', "-");
    let titled = command.clone().display_name(&name).bin_name(words);
    let page = clap_mangen::Man::new(titled).section("8").source("podrun");
    page.render(&mut fs::File::create(directory.join(format!("{name}.8")))?)?;
    let mut shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    shown.try_for_each(|it| pages(it, &format!("{words} {}", it.get_name()), directory))
}
