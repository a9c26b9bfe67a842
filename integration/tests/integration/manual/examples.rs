//! Each page's examples, run in order in one shell, as a reader would type them.

use podrun_integration::{Cmd, Host, Running, Test, wait_until};

use super::page::{Block, Mark, Page};
use super::{output, setup};

/// Gives a host what a page expects beyond an install, and returns the servers that it started.
type Setup = fn(&Host) -> Vec<Running>;

pub(super) const PAGES: [(&str, Setup); 12] = [
    ("README.md", setup::web_page),
    ("docs/cri.md", setup::cri_server),
    ("docs/docker.md", setup::busybox),
    ("docs/images.md", setup::private_registries),
    ("docs/manifests.md", setup::busybox),
    ("docs/node.md", setup::kubelet),
    ("docs/rkt.md", setup::busybox),
    ("docs/running.md", setup::networks),
    ("docs/security.md", setup::busybox),
    ("docs/services.md", setup::busybox),
    ("docs/test-backend.md", setup::docker_hub),
    ("docs/troubleshooting.md", setup::busybox),
];

pub(super) fn tests() -> Vec<Test> {
    let test = |(path, setup): (&'static str, Setup)| {
        let page = path.trim_start_matches("docs/").trim_end_matches(".md");
        let name = format!("manual::examples::{}", page.to_lowercase().replace('-', "_"));
        Test::named(name, move |host| run_page(host, path, setup))
    };
    PAGES.into_iter().map(test).collect()
}

fn run_page(host: &Host, path: &str, setup: Setup) {
    let page = Page::read(path);
    assert!(page.blocks.iter().any(Block::is_run), "{path} has no example to run");
    setup::install(host);
    let servers = setup(host);
    let mut shell = Shell::start(host);
    for (index, block) in page.blocks.iter().enumerate() {
        if let Mark::File(name) = &block.mark {
            host.file(name, &block.text);
        }
        if block.is_run() {
            Example::new(block, page.blocks.get(index + 1)).check(&mut shell);
        }
    }
    shell.finish();
    servers.into_iter().for_each(Running::kill);
}

struct Example<'a> {
    place: &'a str,
    commands: &'a str,
    status: i32,
    eventually: bool,
    /// The output on the page, if it has one.
    shown: Option<&'a str>,
    varying: &'a [String],
}

impl<'a> Example<'a> {
    fn new(block: &'a Block, next: Option<&'a Block>) -> Self {
        let mut example = Self {
            place: &block.place,
            commands: &block.text,
            status: 0,
            eventually: false,
            shown: None,
            varying: &[],
        };
        if let Mark::Run { status, eventually } = block.mark {
            example.status = status;
            example.eventually = eventually;
        }
        if block.language == "console" {
            let (command, shown) = split_console(block);
            example.commands = command;
            example.shown = Some(shown);
        } else if let Some(Block { mark: Mark::Output { varying }, text, .. }) = next {
            example.shown = Some(text);
            example.varying = varying;
        }
        example
    }

    fn check(&self, shell: &mut Shell<'_>) {
        if self.eventually {
            wait_until(&format!("the output of {}", self.place), || self.attempt(shell));
        } else {
            assert!(self.attempt(shell), "{} does not do what its page shows", self.place);
        }
    }

    fn attempt(&self, shell: &mut Shell<'_>) -> bool {
        let (status, printed) = shell.run(self.commands);
        eprintln!(
            "{} ran:\n{}and exited with {status} after:\n{printed}",
            self.place, self.commands
        );
        status == self.status
            && self.shown.is_none_or(|shown| output::matches(shown, self.varying, &printed))
    }
}

/// The command of a `console` block, and its output.
fn split_console(block: &Block) -> (&str, &str) {
    let text = block.text.strip_prefix("$ ").expect(&block.place);
    let mut line_ends = text.match_indices('\n').map(|(index, _)| index);
    let end = line_ends.find(|end| !text[..*end].ends_with('\\')).expect(&block.place);
    text.split_at(end + 1)
}

/// One bash for a whole page, so that variables and background jobs last from block to block.
struct Shell<'a> {
    host: &'a Host,
    bash: Running,
}

impl<'a> Shell<'a> {
    fn start(host: &'a Host) -> Self {
        // The caller's proxies and credentials must not reach the examples.
        let bash = Cmd::new("/bin/bash").with(|command| command.env_clear());
        let bash = bash.env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin").env("HOME", host.dir("home"));
        let mut bash = bash.dir(host.path("")).open_input().spawn();
        // The test is root already, and the real sudo would choose a PATH of its own.
        bash.send("sudo() { env \"$@\"; }\n");
        bash.send("set -o pipefail\n");
        bash.send("trap 'return 2>/dev/null' ERR\n");
        Self { host, bash }
    }

    /// Runs commands up to the first that fails. Returns its status, and both streams as one.
    fn run(&mut self, commands: &str) -> (i32, String) {
        self.host.file("/run/manual/block", commands);
        self.bash.send("source /run/manual/block </dev/null &>/run/manual/printed\necho $?\n");
        let status = self.bash.line().parse().unwrap();
        (status, self.host.read("/run/manual/printed"))
    }

    fn finish(self) {
        self.bash.wait().ok();
    }
}
