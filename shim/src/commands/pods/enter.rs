//! `podrun enter`. The command gets pipes or a terminal of its own, never a descriptor of ours.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::ExitCode;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use podrun_runtime::{Context, ErrorKind, Exec, Result, Runtime, Session, Streams};
use rustix::event::{PollFd, PollFlags};
use rustix::stdio::stdin;
use rustix::termios::{self, OptionalActions, Termios};

/// Run a command in a running app, as its user and under its confinement
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun enter --app etcd 5bc080ca etcdctl endpoint health")]
pub(in crate::commands) struct Enter {
    /// The app, if the pod has several
    #[arg(long)]
    app: Option<String>,
    /// The pod, and then the command [default: /bin/bash, or else /bin/sh]
    #[arg(value_names = ["POD", "COMMAND"], required = true, num_args = 1.., trailing_var_arg = true)]
    words: Vec<String>,
}

impl Enter {
    pub(super) fn run(self, runtime: &Runtime) -> Result<ExitCode> {
        let Some((pod, command)) = self.words.split_first() else { return Ok(ExitCode::FAILURE) };
        let command = command.strip_prefix(&["--".to_owned()]).unwrap_or(command);
        let pod = runtime.find(pod)?;
        let name = &super::container(pod.record(), self.app.as_deref())?.name;
        let size = termios::tcgetwinsize(stdin()).ok().filter(|_| io::stdout().is_terminal());
        let terminal = size.map(|size| (size.ws_row, size.ws_col));
        let exec = |command: Vec<String>| {
            pod.exec(name, Exec { command, stdin: true, terminal, ..Exec::default() })
        };
        let (session, streams) = match command {
            [] => exec(vec!["/bin/bash".to_owned()]).or_else(|error| match error.kind() {
                ErrorKind::CommandNotFound => exec(vec!["/bin/sh".to_owned()]),
                _ => Err(error),
            })?,
            command => exec(command.to_vec())?,
        };
        let _raw = terminal.and_then(|_| RawMode::enter());
        relay(&session, streams).context(|| "cannot pass the command's streams")?;
        session.wait().map(ExitCode::from)
    }
}

/// Copies the streams until the command has ended, and what it wrote has been shown.
fn relay(session: &Session, streams: Streams) -> io::Result<()> {
    use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
    let mask = SigSet::from_iter([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH]);
    mask.thread_block()?;
    let signals = SignalFd::with_flags(&mask, SfdFlags::SFD_NONBLOCK)?;
    let unblocked = |end: Option<OwnedFd>| {
        end.inspect(|end| _ = rustix::io::ioctl_fionbio(end, true)).map(File::from)
    };
    let (mut input, mut typed) = (unblocked(streams.stdin), Vec::new());
    let mut outputs = [unblocked(streams.stdout), unblocked(streams.stderr)];
    loop {
        let feed = input.as_ref().map(|input| match typed.is_empty() {
            true => (stdin(), PollFlags::IN),
            false => (input.as_fd(), PollFlags::OUT),
        });
        let reads = [session.as_fd(), signals.as_fd()]
            .into_iter()
            .chain(outputs.iter().flatten().map(AsFd::as_fd));
        let waits: Vec<(BorrowedFd<'_>, _)> =
            reads.map(|it| (it, PollFlags::IN)).chain(feed).collect();
        let mut waits: Vec<_> =
            waits.into_iter().map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut waits, None))?;
        let is_ready =
            |wait: Option<&PollFd<'_>>| wait.is_some_and(|wait| !wait.revents().is_empty());
        let (has_ended, can_feed) =
            (is_ready(waits.first()), input.is_some() && is_ready(waits.last()));
        // A process that the command left behind may write for ever, but a pipe holds 1 MiB at most.
        for _ in 0..if has_ended { 64 } else { 1 } {
            let [out, err] = &mut outputs;
            if !(show(out, io::stdout().lock()) | show(err, io::stderr().lock())) {
                break;
            }
        }
        if has_ended {
            return Ok(());
        }
        if can_feed && !input.as_mut().is_some_and(|input| pass(&mut typed, input)) {
            input = None;
        }
        while let Some(signal) = signals.read_signal()? {
            match (signal.ssi_signo as i32, &streams.terminal) {
                (number, Some(terminal)) if number == SIGWINCH as i32 => {
                    termios::tcsetwinsize(terminal, termios::tcgetwinsize(stdin())?)?;
                }
                (number, _) => drop(session.signal(number)),
            }
        }
    }
}

/// Copies one read's worth, and says whether there was any.
fn show(from: &mut Option<File>, mut to: impl Write) -> bool {
    let mut data = [0; 32 << 10];
    match from.as_mut().map(|from| from.read(&mut data)) {
        Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => false,
        Some(Ok(count @ 1..)) if to.write_all(&data[..count]).and_then(|()| to.flush()).is_ok() => {
            true
        }
        _ => (*from = None, false).1,
    }
}

/// Moves input one step along, and says whether there can be more.
fn pass(typed: &mut Vec<u8>, input: &mut File) -> bool {
    if typed.is_empty() {
        typed.reserve(32 << 10);
        return rustix::io::read(stdin(), rustix::buffer::spare_capacity(typed))
            .is_ok_and(|count| count > 0);
    }
    match input.write(typed) {
        Ok(count) => (typed.drain(..count), true).1,
        Err(error) => error.kind() == io::ErrorKind::WouldBlock,
    }
}

/// Our terminal passes every key on while this lives.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<Self> {
        let cooked = termios::tcgetattr(stdin()).ok()?;
        let mut raw = cooked.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw).ok().map(|()| Self(cooked))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Drain, &self.0);
    }
}
