//! A process in a container and its streams, for the event loop.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use podrun_runtime::spec::Name;
use podrun_runtime::{Context, Exec, PodHandle, Result, Session, Streams};
use rustix::buffer::spare_capacity;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::call::blocking;

/// How long the output of a command that has ended may stay open. A daemon that it started can
/// hold it for ever.
const STRAGGLERS: Duration = Duration::from_secs(1);

/// Hands a descriptor to the event loop.
#[expect(deprecated, reason = "it is unsound only for a type that does not own its descriptor")]
pub(super) fn register(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    AsyncFd::with_interest(fd, interest)
}

/// A command that is running. Dropping this kills it.
pub(super) struct Running {
    ended: AsyncFd<OwnedFd>,
    session: Session,
}

impl Running {
    pub(super) async fn start(pod: PodHandle, name: Name, exec: Exec) -> Result<(Self, Streams)> {
        let (session, streams) = blocking(move || pod.exec(&name, exec)).await?;
        let watch = |fd| register(fd, Interest::READABLE);
        let ended = session.as_fd().try_clone_to_owned().and_then(watch);
        Ok((Self { ended: ended.context(|| "cannot watch the command")?, session }, streams))
    }

    /// Waits for its status. This can succeed only once.
    async fn wait(&self) -> Result<u8> {
        self.ended.readable().await.context(|| "cannot wait for the command")?.retain_ready();
        self.session.wait()
    }

    /// Kills it, and waits until it has gone.
    pub(super) async fn kill(&self) {
        if self.session.signal(rustix::process::Signal::KILL.as_raw()).is_ok() {
            let _ = tokio::time::timeout(STRAGGLERS, self.ended.readable()).await;
        }
    }
}

/// One end of a pipe, a socket or a terminal.
pub(super) struct Pipe(AsyncFd<OwnedFd>);

impl Pipe {
    pub(super) fn open(fd: Option<OwnedFd>) -> Result<Option<Self>> {
        let open = |fd| {
            rustix::io::ioctl_fionbio(&fd, true)?;
            register(fd, Interest::READABLE | Interest::WRITABLE).map(Self)
        };
        fd.map(open).transpose().context(|| "cannot watch the container's streams")
    }

    pub(super) async fn write_all(&self, mut data: &[u8]) -> io::Result<()> {
        while !data.is_empty() {
            let mut ready = self.0.writable().await?;
            // A terminal that has hung up is writable for ever, and takes nothing.
            if ready.ready().is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            if let Ok(written) = ready.try_io(|fd| Ok(rustix::io::write(fd, data)?)) {
                data = data.get(written?..).unwrap_or_default();
            }
        }
        Ok(())
    }

    fn read_now(fd: &OwnedFd) -> io::Result<Vec<u8>> {
        let mut data = Vec::with_capacity(32 << 10);
        rustix::io::read(fd, spare_capacity(&mut data))?;
        Ok(data)
    }

    /// Hands everything to `sink`, up to the end or to what is waiting when `cutoff` comes. An
    /// error is an end too: that is how a terminal shows it.
    async fn drain<F: Future>(self, cutoff: impl Future, sink: impl Fn(Bytes) -> F) {
        /// Enough to empty a pipe of the largest size.
        const LAST_READS: usize = 64;
        tokio::pin!(cutoff);
        loop {
            tokio::select! {
                biased;
                _ = &mut cutoff => break,
                read = self.0.async_io(Interest::READABLE, Self::read_now) => match read {
                    Ok(data) if !data.is_empty() => drop(sink(data.into()).await),
                    _ => return,
                },
            }
        }
        for _ in 0..LAST_READS {
            match Self::read_now(self.0.get_ref()) {
                Ok(data) if !data.is_empty() => drop(sink(data.into()).await),
                _ => return,
            }
        }
    }
}

/// Hands a process's output (stream 0) and errors (stream 1) to `sink`, and returns its status.
/// Without `running` it lasts as long as the streams do, and the status is 0.
pub(super) async fn relay<F: Future<Output = ()>>(
    running: Option<&Running>,
    [stdout, stderr]: [Option<Pipe>; 2],
    sink: impl Fn(usize, Bytes) -> F,
) -> Result<u8> {
    let status = running.map(|running| running.wait().shared());
    let drain = |stream, pipe: Option<Pipe>| {
        let (status, sink) = (status.clone(), &sink);
        let cutoff = async move {
            match status {
                Some(status) => drop(status.await),
                None => std::future::pending().await,
            }
            tokio::time::sleep(STRAGGLERS).await;
        };
        async move {
            if let Some(pipe) = pipe {
                pipe.drain(cutoff, |data| sink(stream, data)).await;
            }
        }
    };
    tokio::join!(drain(0, stdout), drain(1, stderr));
    match status {
        Some(status) => status.await,
        None => Ok(0),
    }
}
