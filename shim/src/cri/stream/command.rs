//! Exec and attach: Kubernetes' remote command protocol, from version 4.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use podrun_runtime::spec::Name;
use podrun_runtime::{Exec, PodHandle, Result, Streams};
use rustix::termios::{Winsize, tcsetwinsize};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::channel::{Channel, Input, Output};
use super::upgrade::Transport;
use super::{spdy, websocket};
use crate::cri::call::{blocking, message};
use crate::cri::process::{self, Pipe, Running};

/// How long a SPDY client has to open its streams.
const OPENING: Duration = Duration::from_secs(30);

/// How long a command's start waits for the size of the client's terminal, which may never come.
const FIRST_SIZE: Duration = Duration::from_millis(100);

/// A process in a container, and how a client wants to be connected to it.
pub(crate) struct Command {
    pub(crate) pod: PodHandle,
    pub(crate) container: Name,
    pub(crate) process: Process,
    pub(crate) wanted: Wanted,
}

/// Which process.
pub(crate) enum Process {
    /// A new one, with these arguments.
    Exec(Vec<String>),
    /// The container's own. The end of the client's input detaches it, unless that ends the
    /// container's input too.
    Main { ends_input: bool },
}

/// The streams that a client asked for.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub(crate) stdin: bool,
    pub(crate) stdout: bool,
    pub(crate) stderr: bool,
    pub(crate) terminal: bool,
}

/// A client's channels.
#[derive(Default)]
struct Client {
    stdin: Option<Channel>,
    stdout: Option<Channel>,
    stderr: Option<Channel>,
    status: Option<Channel>,
    resize: Option<Channel>,
}

impl Client {
    /// Each channel's place, its name in SPDY and whether it is wanted, in a WebSocket's order.
    fn slots(&mut self, wanted: Wanted) -> [(&mut Option<Channel>, &'static str, bool); 5] {
        [
            (&mut self.stdin, "stdin", wanted.stdin),
            (&mut self.stdout, "stdout", wanted.stdout),
            (&mut self.stderr, "stderr", wanted.stderr),
            (&mut self.status, "error", true),
            (&mut self.resize, "resize", wanted.terminal),
        ]
    }

    async fn from_spdy(mut incoming: spdy::Incoming, wanted: Wanted) -> io::Result<Self> {
        let mut client = Self::default();
        while client.slots(wanted).iter().any(|(slot, _, wanted)| *wanted && slot.is_none()) {
            let (headers, channel) = incoming.next().await.ok_or(io::ErrorKind::UnexpectedEof)?;
            let kind = headers.get("streamtype").map(String::as_str);
            match client.slots(wanted).into_iter().find(|(_, name, _)| Some(*name) == kind) {
                Some((slot, _, true)) => *slot = Some(channel),
                _ => channel.output.close().await,
            }
        }
        Ok(client)
    }

    async fn from_websocket(channels: Vec<Channel>, wanted: Wanted) -> Self {
        let mut client = Self::default();
        for ((slot, _, wanted), channel) in client.slots(wanted).into_iter().zip(channels) {
            *slot = wanted.then_some(channel);
        }
        // Clients wait for this empty message as the sign that the connection works.
        if let Some(first) =
            [&client.stdout, &client.stderr, &client.status].into_iter().flatten().next()
        {
            first.output.send("").await;
        }
        client
    }
}

impl Command {
    pub(super) async fn serve(
        self,
        transport: Transport,
        connection: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let wanted = self.wanted;
        if transport == Transport::Spdy {
            let work = async move |incoming| {
                self.run(timeout(OPENING, Client::from_spdy(incoming, wanted)).await??).await
            };
            return spdy::serve(connection, work).await;
        }
        let work =
            async move |channels| self.run(Client::from_websocket(channels, wanted).await).await;
        websocket::serve(connection, 5, work).await
    }

    async fn run(self, client: Client) -> io::Result<()> {
        let halves =
            |channel: Option<Channel>| channel.map(|both| (both.input, both.output)).unzip();
        let (stdin, stdin_back) = halves(client.stdin);
        let (resize, resize_back) = halves(client.resize);
        let [stdout, stderr, status] =
            [client.stdout, client.stderr, client.status].map(|channel| halves(channel).1);
        let outcome = self.connect(stdin, [&stdout, &stderr], Sizes::new(resize)).await;
        if let Some(status) = &status {
            status.send(verdict(outcome).to_string()).await;
        }
        for output in [stdout, stderr, stdin_back, resize_back, status].into_iter().flatten() {
            output.close().await;
        }
        Ok(())
    }

    /// Passes data both ways until the process ends, and returns the status to report.
    async fn connect(
        self,
        stdin: Option<Input>,
        outputs: [&Option<Output>; 2],
        mut sizes: Sizes,
    ) -> Result<u8> {
        let Self { pod, container, process, wanted } = self;
        let first = timeout(FIRST_SIZE, sizes.next()).await.ok().flatten();
        let detaches = wanted.stdin && matches!(process, Process::Main { ends_input: false });
        let (running, streams) = match process {
            Process::Exec(command) => {
                let size = first.map_or((24, 80), |size| (size.height, size.width));
                let terminal = wanted.terminal.then_some(size);
                let exec = Exec { command, stdin: wanted.stdin, terminal, ..Exec::default() };
                let (running, streams) = Running::start(pod, container, exec).await?;
                (Some(running), streams)
            }
            Process::Main { .. } => {
                (None, blocking(move || pod.attach(&container, wanted.stdin)).await?)
            }
        };
        let Streams { stdin: to_process, stdout, stderr, terminal } = streams;
        let to_process = Pipe::open(to_process)?;
        let pipes = [Pipe::open(stdout)?, Pipe::open(stderr)?];
        let relay = process::relay(running.as_ref(), pipes, |stream, data| async move {
            if let Some(Some(output)) = outputs.get(stream) {
                output.send(data).await;
            }
        });
        let input = async {
            feed(stdin, to_process).await;
            if !detaches {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            status = relay => status,
            () = input => Ok(0),
            never = sizes.apply(first, terminal) => match never {},
        }
    }
}

/// Copies the client's input to the process, and then closes the process's.
async fn feed(from: Option<Input>, to: Option<Pipe>) {
    let Some(mut from) = from else { return };
    let mut to = to;
    while let Some(data) = from.recv().await {
        if let Some(pipe) = &to
            && pipe.write_all(&data).await.is_err()
        {
            to = None;
        }
    }
}

/// The `metav1.Status` that ends a session.
fn verdict(outcome: Result<u8>) -> serde_json::Value {
    match outcome {
        Ok(0) => json!({"metadata": {}, "status": "Success"}),
        Ok(code) => json!({
            "metadata": {},
            "status": "Failure",
            "reason": "NonZeroExitCode",
            "message": format!("command terminated with non-zero exit code {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
        Err(error) => json!({
            "metadata": {},
            "status": "Failure",
            "reason": "InternalError",
            "message": message(&error),
            "code": 500,
        }),
    }
}

/// A terminal's size. Go reads JSON keys in any case, so clients write both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
struct Size {
    #[serde(alias = "Width")]
    width: u16,
    #[serde(alias = "Height")]
    height: u16,
}

/// The sizes on a resize channel: JSON objects, split between pieces anywhere.
struct Sizes {
    input: Option<Input>,
    buffer: BytesMut,
}

impl Sizes {
    const LONGEST: usize = 1024;

    fn new(input: Option<Input>) -> Self {
        Self { input, buffer: BytesMut::new() }
    }

    async fn next(&mut self) -> Option<Size> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.buffer).into_iter();
            let (value, used) = (values.next(), values.byte_offset());
            match value {
                Some(Ok(size)) => {
                    self.buffer.advance(used);
                    return Some(size);
                }
                Some(Err(error)) if error.is_eof() && self.buffer.len() < Self::LONGEST => {}
                _ => self.buffer.clear(),
            }
            self.buffer.extend_from_slice(&self.input.as_mut()?.recv().await?);
        }
    }

    /// Gives `terminal` the `first` size, and each later one.
    async fn apply(
        &mut self,
        first: Option<Size>,
        terminal: Option<OwnedFd>,
    ) -> std::convert::Infallible {
        let resize = |size: Size| {
            let size =
                Winsize { ws_row: size.height, ws_col: size.width, ws_xpixel: 0, ws_ypixel: 0 };
            // It fails only on a terminal that has just been closed.
            let _ = terminal.as_ref().map(|terminal| tcsetwinsize(terminal, size));
        };
        first.into_iter().for_each(resize);
        while let Some(size) = self.next().await {
            resize(size);
        }
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn sizes_are_read_across_pieces_and_past_nonsense() {
        let (sender, input) = tokio::sync::mpsc::channel(8);
        for piece in [
            "{\"Width\":80,\"Hei",
            "ght\":24}\n{\"width\":1,\"height\":2}\n",
            "nonsense",
            "{\"Width\":3,\"Height\":4}",
        ] {
            sender.send(piece.into()).await.unwrap();
        }
        drop(sender);
        let mut sizes = Sizes::new(Some(input));
        for (width, height) in [(80, 24), (1, 2), (3, 4)] {
            assert_eq!(sizes.next().await, Some(Size { width, height }));
        }
        assert_eq!(sizes.next().await, None);
    }
}
