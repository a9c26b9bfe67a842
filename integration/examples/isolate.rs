//! `isolate COMMAND [ARG...]` runs a command as root on a throwaway copy of this host. The current
//! directory is the real one, and writable.

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use podrun_integration::isolate::{self, Throwaway};

fn main() -> ExitCode {
    isolate::init();
    let command: Vec<_> = env::args_os().skip(1).collect();
    if command.is_empty() || !rustix::process::geteuid().is_root() {
        eprintln!("usage, as root: isolate COMMAND [ARG...]");
        return ExitCode::from(2);
    }
    isolate::claim_cgroup();
    isolate::defer_interrupts();
    let writable = vec![env::current_dir().expect("the current directory is gone")];
    let host = Throwaway { writable, read_only: Vec::new(), on_disk: true };
    let status = host.run(&command, Duration::MAX, |_| {});
    ExitCode::from(status.and_then(|status| status.code()).map_or(130, |code| code as u8))
}
