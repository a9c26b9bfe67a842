//! Hands a start request to a supervisor that is this program, executed again from a read-only mount.
//! The exec also sheds the threads and the heap of a pull.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::fs::MemfdFlags;
use rustix::io::FdFlags;

use super::start_request::StartRequest;
use crate::diagnostics::{Context, Deadline, Error, Result};
use crate::image::Image;
use crate::linux::{self, message};

/// The number of the descriptor that holds the request, or `0` for a socket on standard input.
const VARIABLE: &str = "PODRUN_SUPERVISOR";

/// What a supervisor was started with.
pub(super) struct Handover {
    pub(super) request: StartRequest,
    pub(super) leases: Vec<OwnedFd>,
    /// Whoever waits to be told that a detached pod has started.
    pub(super) parent: Option<UnixStream>,
}

/// Replaces this process with the supervisor. Returns only after a failure.
pub(super) fn execute(request: StartRequest, images: &[Image]) -> Error {
    let Err(error) = try_execute(request, images).context(|| "cannot start the supervisor");
    error
}

fn try_execute(mut request: StartRequest, images: &[Image]) -> io::Result<Infallible> {
    let program = linux::sealed_program()?;
    for image in images {
        rustix::io::fcntl_setfd(image.lease(), FdFlags::empty())?;
        request.leases.push(image.lease().as_raw_fd());
    }
    let mut file = File::from(rustix::fs::memfd_create("podrun", MemfdFlags::empty())?);
    file.write_all(&serde_json::to_vec(&request)?)?;
    file.rewind()?;

    let mut command = command(&program);
    command.env(VARIABLE, file.as_raw_fd().to_string());
    if request.is_one_of_several {
        command.env_remove("NOTIFY_SOCKET");
    }
    Err(command.exec())
}

/// Starts a supervisor that is no child of this process, and waits until its pod has started.
pub(crate) fn spawn_detached(request: &StartRequest, deadline: &Deadline) -> Result<()> {
    match exchange(request, deadline) {
        Ok(answer) => answer,
        Err(error) => {
            deadline.check().context(|| "the pod has not started")?;
            Err(error).context(|| "the supervisor ended before its pod started")
        }
    }
}

fn exchange(request: &StartRequest, deadline: &Deadline) -> io::Result<Result<()>> {
    let program = linux::sealed_program()?;
    let (socket, supervisor_end) = UnixStream::pair()?;
    socket.set_nonblocking(true)?;
    let mut child = command(&program)
        .env(VARIABLE, "0")
        .env_remove("NOTIFY_SOCKET")
        .env_remove("INVOCATION_ID")
        .stdin(OwnedFd::from(supervisor_end))
        .stdout(Stdio::null())
        .spawn()?;
    let sent = message::send_before(&socket, request, deadline);
    if sent.is_err() {
        child.kill()?;
    }
    // It forks the supervisor as soon as it has the request, and exits.
    child.wait()?;
    sent?;
    Ok(message::receive_before(&socket, deadline)?.body)
}

/// Keeps this process's arguments, so that `ps` shows what the pod is.
fn command(program: &OwnedFd) -> Command {
    let mut arguments = std::env::args_os();
    let mut command = Command::new(linux::path_of(program));
    command.arg0(arguments.next().unwrap_or_default());
    command.args(arguments);
    command
}

impl Handover {
    /// What this process was started with, if it is to be a supervisor.
    pub(super) fn receive() -> Option<Result<Self>> {
        let number: RawFd = std::env::var(VARIABLE).ok()?.parse().ok()?;
        let handover = if number == 0 { Self::from_parent() } else { Self::from_file(number) };
        Some(handover.context(|| format!("cannot read the request in {VARIABLE}")))
    }

    fn from_parent() -> io::Result<Self> {
        let parent = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        let request = message::receive_before(&parent, &Deadline::default())?.body;
        Ok(Self { request, leases: Vec::new(), parent: Some(parent) })
    }

    fn from_file(number: RawFd) -> io::Result<Self> {
        let json = io::read_to_string(File::from(linux::adopt(number)?))?;
        let request: StartRequest = serde_json::from_slice(json.as_bytes())?;
        let leases = request.leases.iter().copied().map(linux::adopt).collect::<io::Result<_>>()?;
        Ok(Self { request, leases, parent: None })
    }
}
