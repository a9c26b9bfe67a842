//! The socket, and gRPC on it.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use k8s_cri::v1::image_service_server::ImageServiceServer;
use k8s_cri::v1::runtime_service_server::RuntimeServiceServer;
use podrun_runtime::{Context, Error, ErrorKind, Result, notify, report};
use rustix::fs::Mode;
use tokio::signal::unix::{SignalKind, signal};
use tonic::service::Routes;

use super::node::Node;
use super::service::Service;

/// The largest message that a kubelet sends or takes.
pub(super) const LARGEST_MESSAGE: usize = 16 << 20;

/// The listening socket. Dropping it removes its file.
pub(super) struct Socket {
    path: PathBuf,
    listener: UnixListener,
}

impl Socket {
    /// Binds `path` for root alone. This changes the umask for a moment, so it must be called
    /// before there is a second thread.
    pub(super) fn bind(path: &Path) -> Result<Self> {
        let action = || format!("--listen: cannot listen on {}", path.display());
        clear(path).context(action)?;
        if let Some(parent) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o755).create(parent).context(action)?;
        }
        let umask = rustix::process::umask(Mode::from_raw_mode(0o177));
        let listener = UnixListener::bind(path);
        rustix::process::umask(umask);
        Ok(Self { path: path.to_owned(), listener: listener.context(action)? })
    }

    /// Serves `node` until SIGTERM or SIGINT.
    pub(super) async fn serve(self, node: Arc<Node>) -> Result<()> {
        let action = || "cannot start serving";
        let mut terminate = signal(SignalKind::terminate()).context(action)?;
        let mut interrupt = signal(SignalKind::interrupt()).context(action)?;
        self.listener.set_nonblocking(true).context(action)?;
        let listener = self.listener.try_clone().and_then(tokio::net::UnixListener::from_std);
        let listener = listener.context(action)?;
        let service = Service(node);
        let runtime =
            RuntimeServiceServer::new(service.clone()).max_decoding_message_size(LARGEST_MESSAGE);
        let images = ImageServiceServer::new(service).max_decoding_message_size(LARGEST_MESSAGE);
        let routes = Routes::new(runtime).add_service(images).prepare();
        // Not tonic's own server: that answers a missed deadline with `Cancelled`, in a race with
        // the client's own `DeadlineExceeded`.
        let mut http = http2::Builder::new(TokioExecutor::new());
        // A kubelet has one connection, and a call on it for each container that is stopping.
        http.max_concurrent_streams(None);
        report::note(format_args!("serving the CRI on unix://{}", self.path.display()));
        notify::send(&[("READY", "1")]);
        loop {
            tokio::select! {
                (connection, _) = accept(|| listener.accept()) => {
                    let service = TowerToHyperService::new(routes.clone());
                    tokio::spawn(http.serve_connection(TokioIo::new(connection), service));
                }
                _ = terminate.recv() => return Ok(()),
                _ = interrupt.recv() => return Ok(()),
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Removes the socket that a killed server left, and nothing else.
fn clear(path: &Path) -> Result<()> {
    let taken =
        |cause| Err(Error::new(ErrorKind::Exists, cause).with_help("give --listen another path"));
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if !found.file_type().is_socket() => taken("it exists, and is no socket"),
        Ok(_) if UnixStream::connect(path).is_ok() => taken("another server is listening there"),
        Ok(_) => std::fs::remove_file(path).context(|| "cannot remove the old socket"),
    }
}

/// The next connection. A failure, such as a lack of descriptors, is waited out.
pub(super) async fn accept<T, F: Future<Output = io::Result<T>>>(attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await.context(|| "cannot accept a connection") {
            Ok(connection) => return connection,
            Err(error) => report::warning(error),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
