//! One connection to the control socket.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use serde_json::value::RawValue;

use super::control::{self, Answer, Envelope, Reply, Request};
use crate::container::{Starting, Streams};
use crate::diagnostics::{Error, ErrorKind, Result};
use crate::linux::Child;
use crate::linux::message::{self, Inbox};
use crate::spec::Name;

/// Tells one connection from every other of this supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ClientId(u64);

#[derive(Debug)]
pub(super) struct Client {
    pub(super) id: ClientId,
    pub(super) awaits: Awaits,
    socket: UnixStream,
    inbox: Inbox,
}

/// What a client waits for.
#[derive(Debug)]
pub(super) enum Awaits {
    /// It has yet to say.
    Nothing,
    /// The release of the pod, which it sees as the end of the connection.
    PodEnd,
    /// The moment at which the containers of a restart have all ended.
    Restart,
    /// The result of a job.
    Job,
    ContainerStart(Name),
    ContainerEnd(Name),
    /// The end of a container, which is then removed.
    ContainerRemoval(Name),
    /// The start of the command that it has asked for.
    CommandStart(Box<Starting>),
    /// The end of that command, which is killed if the client goes.
    CommandEnd(Child),
}

/// What has come from a client.
#[derive(Debug)]
pub(super) enum Incoming {
    NothingYet,
    Request(Box<Result<Request>>),
    Gone,
}

impl Client {
    /// The socket is put in non-blocking mode. Replies are far smaller than its buffer.
    pub(super) fn new(socket: UnixStream) -> io::Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        socket.set_nonblocking(true)?;
        let id = ClientId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        Ok(Self { id, awaits: Awaits::Nothing, socket, inbox: Inbox::default() })
    }

    pub(super) fn read(&mut self) -> Incoming {
        match self.inbox.poll(&self.socket) {
            Ok(message) => Incoming::Request(Box::new(decode(&message.body))),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Incoming::NothingYet,
            Err(_) => Incoming::Gone,
        }
    }

    pub(super) fn reply(&self, reply: &Reply) {
        self.reply_with(reply, &[]);
    }

    /// A client that has gone needs no reply, so a failure is no matter.
    pub(super) fn reply_with(&self, reply: &Reply, descriptors: &[OwnedFd]) {
        let descriptors: Vec<BorrowedFd<'_>> = descriptors.iter().map(AsFd::as_fd).collect();
        let _ = message::send(&self.socket, reply, &descriptors);
    }

    pub(super) fn reply_with_streams(&self, streams: Streams) {
        let (answer, descriptors) = Answer::with_streams(streams);
        self.reply_with(&Ok(answer), &descriptors);
    }

    /// Kills the command that it has started, if any.
    pub(super) fn kill_command(&mut self) {
        match &mut self.awaits {
            Awaits::CommandStart(starting) => starting.kill(),
            Awaits::CommandEnd(process) => process.kill_with_group(),
            _ => {}
        }
    }

    /// The launcher of its command, while that is starting.
    pub(super) fn launcher(&self) -> Option<BorrowedFd<'_>> {
        self.starting().map(AsFd::as_fd)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.starting().map(Starting::deadline)
    }

    pub(super) fn into_socket(self) -> UnixStream {
        self.socket
    }

    fn starting(&self) -> Option<&Starting> {
        match &self.awaits {
            Awaits::CommandStart(starting) => Some(starting),
            _ => None,
        }
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn decode(envelope: &Envelope<Box<RawValue>>) -> Result<Request> {
    match serde_json::from_slice(envelope.request.get().as_bytes()) {
        Ok(request) if envelope.version <= control::VERSION => Ok(request),
        _ => {
            let message = "the pod was started by a podrun too old for this request";
            Err(Error::new(ErrorKind::Unsupported, message).with_help("restart the pod"))
        }
    }
}
