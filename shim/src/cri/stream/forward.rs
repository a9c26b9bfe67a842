//! Port forwarding: a client's connections, carried to ports on a pod's loopback interface.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use bytes::BytesMut;
use podrun_runtime::{Context, Error, PodHandle, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::channel::{Channel, Input, Output};
use super::upgrade::Transport;
use super::{spdy, websocket};
use crate::cri::call::{blocking, message};
use crate::cri::network;

/// How long a pod may go on sending once the client has stopped. A SPDY client ends a stream in
/// the same way whether it still listens or not.
const HALF_CLOSED: Duration = Duration::from_secs(60);

const CONNECTING: Duration = Duration::from_secs(10);

/// How many of a client's streams may wait for the other of their pair.
const UNPAIRED: usize = 1024;

/// A pod that a client may connect to.
pub(crate) struct Forward {
    pub(crate) pod: PodHandle,
    /// For WebSocket channels. A SPDY client names the port of each connection as it makes it.
    pub(crate) ports: Vec<u16>,
}

impl Forward {
    /// A WebSocket has 255 channels, and each port takes two.
    pub(crate) const MOST_PORTS: usize = 127;

    pub(super) async fn serve(
        self,
        transport: Transport,
        connection: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        match transport {
            Transport::Spdy => spdy::serve(connection, |incoming| self.pairs(incoming)).await,
            Transport::SpdyInWebSocket => {
                let work = |inner| spdy::serve(inner, |incoming| self.pairs(incoming));
                websocket::tunnel(connection, work).await
            }
            Transport::WebSocket => {
                let count = u8::try_from(2 * self.ports.len()).map_err(io::Error::other)?;
                websocket::serve(connection, count, |channels| self.channels(channels)).await
            }
        }
    }

    /// SPDY: each connection is a `data` and an `error` stream with the same `requestid`.
    async fn pairs(self, mut incoming: spdy::Incoming) -> io::Result<()> {
        let mut waiting: HashMap<String, Channel> = HashMap::new();
        let mut connections = JoinSet::new();
        while let Some((headers, channel)) = incoming.next().await {
            while connections.try_join_next().is_some() {}
            let header = |name: &str| headers.get(name).map_or("", String::as_str);
            let Some(other) = waiting.remove(header("requestid")) else {
                if waiting.len() == UNPAIRED {
                    return Err(io::Error::other("too many streams lack a partner"));
                }
                waiting.insert(header("requestid").to_owned(), channel);
                continue;
            };
            let (data, errors) = match header("streamtype") {
                "data" => (channel, other),
                _ => (other, channel),
            };
            let port = header("port");
            let port = port.parse().map_err(|_| Error::invalid(format!("{port:?} is not a port")));
            connections.spawn(carry(self.pod.clone(), port, data, errors.output));
        }
        Ok(())
    }

    /// WebSocket: one connection for each port, on two channels that start with its number.
    async fn channels(self, channels: Vec<Channel>) -> io::Result<()> {
        let mut channels = channels.into_iter();
        let mut connections = JoinSet::new();
        for port in self.ports {
            let (Some(data), Some(errors)) = (channels.next(), channels.next()) else { break };
            data.output.send(port.to_le_bytes().to_vec()).await;
            errors.output.send(port.to_le_bytes().to_vec()).await;
            connections.spawn(carry(self.pod.clone(), Ok(port), data, errors.output));
        }
        connections.join_all().await;
        Ok(())
    }
}

/// Carries one connection. Only a failure to connect is reported: a client gives up all of its
/// connections at the first error, and a reset is an ordinary end for one.
async fn carry(pod: PodHandle, port: Result<u16>, data: Channel, errors: Output) {
    match async { connect(pod, port?).await }.await {
        Ok(socket) => splice(socket, data.input, &data.output).await,
        Err(error) => errors.send(message(&error)).await,
    }
    data.output.close().await;
    errors.close().await;
}

async fn connect(pod: PodHandle, port: u16) -> Result<TcpStream> {
    let action = move || format!("cannot connect to port {port} of the pod");
    let to =
        move |host: IpAddr| std::net::TcpStream::connect_timeout(&(host, port).into(), CONNECTING);
    let either = move || {
        to(Ipv4Addr::LOCALHOST.into())
            .or_else(|first| to(Ipv6Addr::LOCALHOST.into()).or(Err(first)))
    };
    let socket = blocking(move || network::within(&pod, either)?.context(action)).await?;
    socket.set_nonblocking(true).and_then(|()| socket.set_nodelay(true)).context(action)?;
    TcpStream::from_std(socket).context(action)
}

async fn splice(mut socket: TcpStream, mut input: Input, output: &Output) {
    let (mut from_pod, mut to_pod) = socket.split();
    let inward = async move {
        while let Some(data) = input.recv().await
            && to_pod.write_all(&data).await.is_ok()
        {}
        drop(input);
        let _ = to_pod.shutdown().await;
        tokio::time::sleep(HALF_CLOSED).await;
    };
    let outward = async {
        loop {
            let mut data = BytesMut::with_capacity(32 << 10);
            match from_pod.read_buf(&mut data).await {
                Ok(1..) => output.send(data).await,
                _ => return,
            }
        }
    };
    tokio::select! {
        () = inward => {}
        () = outward => {}
    }
}
