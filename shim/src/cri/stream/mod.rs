//! The streaming server. `Exec`, `Attach` and `PortForward` answer with a URL on it, to which the
//! client then connects.

mod channel;
mod command;
mod forward;
mod spdy;
mod tickets;
mod upgrade;
mod websocket;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use podrun_runtime::{Context, Result};
use tokio::net::TcpListener;
use tonic::Status;

pub(super) use self::command::{Command, Process, Wanted};
pub(super) use self::forward::Forward;
use self::tickets::Tickets;
use super::call::{Reply, lock, status};
use super::{id, server};

/// What a URL stands for.
pub(super) enum Job {
    Command(Command),
    Forward(Forward),
}

/// Issues URLs, and serves them.
pub(super) struct Streams {
    address: SocketAddr,
    tickets: Mutex<Tickets<Job>>,
}

impl Streams {
    /// Starts serving on `address`.
    pub(super) async fn start(address: SocketAddr) -> Result<Arc<Self>> {
        let action = || format!("--stream-address: cannot listen on {address}");
        let listener = TcpListener::bind(address).await.context(action)?;
        let address = listener.local_addr().context(action)?;
        let streams = Arc::new(Self { address, tickets: Mutex::new(Tickets::new()) });
        tokio::spawn(Arc::clone(&streams).accept(listener));
        Ok(streams)
    }

    /// A URL that starts `job`, once.
    pub(super) fn url(&self, job: Job) -> Reply<String> {
        let verb = match &job {
            Job::Command(Command { process: Process::Exec(_), .. }) => "exec",
            Job::Command(Command { process: Process::Main { .. }, .. }) => "attach",
            Job::Forward(_) => "portforward",
        };
        let token = id::random().map_err(status)?;
        let url = format!("http://{}/{verb}/{token}", self.address);
        match lock(&self.tickets).issue(token, job, Instant::now()) {
            true => Ok(url),
            false => Err(Status::resource_exhausted("too many streaming URLs are still unused")),
        }
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (connection, _) = server::accept(|| listener.accept()).await;
            let _ = connection.set_nodelay(true);
            let streams = Arc::clone(&self);
            let service = service_fn(move |request| std::future::ready(streams.answer(request)));
            // The timer is what drops a client that never finishes its request.
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new());
            tokio::spawn(http.serve_connection(TokioIo::new(connection), service).with_upgrades());
        }
    }

    fn answer(&self, request: Request<Incoming>) -> http::Result<Response<String>> {
        let refuse = |code, text: &str| Response::builder().status(code).body(format!("{text}\n"));
        let token = request.uri().path().rsplit('/').next().unwrap_or_default();
        let Some(job) = lock(&self.tickets).redeem(token, Instant::now()) else {
            return refuse(StatusCode::NOT_FOUND, "this URL is unknown, used or expired");
        };
        let known = match job {
            Job::Command(_) => upgrade::COMMAND,
            Job::Forward(_) => upgrade::FORWARD,
        };
        let (transport, answer) = match upgrade::negotiate(request.headers(), known) {
            Ok(agreed) => agreed,
            Err((code, text)) => return refuse(code, &text),
        };
        // The job's own failures go to the client. What is left is a broken connection.
        tokio::spawn(async move {
            let upgraded = hyper::upgrade::on(request).await.map_err(std::io::Error::other)?;
            match job {
                Job::Command(command) => command.serve(transport, TokioIo::new(upgraded)).await,
                Job::Forward(forward) => forward.serve(transport, TokioIo::new(upgraded)).await,
            }
        });
        answer.body(String::new())
    }
}
