//! Kubernetes' two uses of a WebSocket: numbered channels, and a tunnel for SPDY.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, frame::coding::CloseCode};

use super::channel::{self, Channel, Output, PING_PERIOD, Piece, QUEUE};

/// From version 5, a message on this channel names another whose input has ended.
const CLOSE: u8 = 255;

/// Runs `work` on `count` channels, until it ends or the client hangs up. The first byte of each
/// message is its channel.
pub(super) async fn serve<F: Future<Output = io::Result<()>>>(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    count: u8,
    work: impl FnOnce(Vec<Channel>) -> F,
) -> io::Result<()> {
    let socket = WebSocketStream::from_raw_socket(connection, Role::Server, None).await;
    let (mut to_client, mut from_client) = socket.split();
    let (queue, mut pieces) = mpsc::channel(QUEUE);
    let (mut inputs, channels): (Vec<_>, Vec<_>) = (0..u32::from(count))
        .map(move |channel| {
            let (sender, input) = mpsc::channel(QUEUE);
            (Some(sender), Channel { input, output: Output { channel, queue: queue.clone() } })
        })
        .unzip();
    let reading = async {
        while let Some(message) = from_client.try_next().await.map_err(io::Error::other)? {
            match message {
                Message::Binary(_) | Message::Text(_) => {
                    deliver(&mut inputs, message.into_data()).await;
                }
                Message::Close(_) => break,
                _ => {}
            }
        }
        Ok(())
    };
    let writing = async {
        loop {
            let message = match tokio::time::timeout(PING_PERIOD, pieces.recv()).await {
                Ok(Some(Piece { channel, data: Some(data) })) => {
                    Message::binary([&[channel as u8], &*data].concat())
                }
                // Only a client can end a single channel.
                Ok(Some(Piece { data: None, .. })) => continue,
                Ok(None) => return to_client.send(goodbye()).await.map_err(io::Error::other),
                Err(_idle) => Message::Ping(Bytes::new()),
            };
            to_client.send(message).await.map_err(io::Error::other)?;
        }
    };
    channel::converse(reading, writing, work(channels)).await
}

async fn deliver(inputs: &mut [Option<mpsc::Sender<Bytes>>], mut message: Bytes) {
    match (message.try_get_u8(), message.first()) {
        (Ok(CLOSE), Some(&ended)) => {
            drop(inputs.get_mut(usize::from(ended)).and_then(Option::take))
        }
        (Ok(channel), Some(_)) => {
            if let Some(Some(input)) = inputs.get(usize::from(channel)) {
                let _ = input.send(message).await;
            }
        }
        _ => {}
    }
}

/// Kubernetes' client takes any other end for a failure.
fn goodbye() -> Message {
    Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))
}

/// Runs `work` on the bytes that the client's binary messages carry.
pub(super) async fn tunnel<F: Future<Output = io::Result<()>>>(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    work: impl FnOnce(DuplexStream) -> F,
) -> io::Result<()> {
    const SIZE: usize = 64 << 10;
    let socket = WebSocketStream::from_raw_socket(connection, Role::Server, None).await;
    let (mut to_client, mut from_client) = socket.split();
    let (near, far) = tokio::io::duplex(SIZE);
    let (mut from_work, mut to_work) = tokio::io::split(near);
    let reading = async {
        while let Some(message) = from_client.try_next().await.map_err(io::Error::other)? {
            if let Message::Binary(data) = message {
                to_work.write_all(&data).await?;
            }
        }
        Ok(())
    };
    let writing = async {
        let mut buffer = BytesMut::with_capacity(SIZE);
        while from_work.read_buf(&mut buffer).await? > 0 {
            to_client.send(Message::binary(buffer.split())).await.map_err(io::Error::other)?;
            buffer.reserve(SIZE);
        }
        to_client.send(goodbye()).await.map_err(io::Error::other)
    };
    channel::converse(reading, writing, work(far)).await
}
