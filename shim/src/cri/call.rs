//! What every call needs: a thread to block on, and gRPC's words for an error.

use std::sync::{Mutex, MutexGuard, PoisonError};

use podrun_runtime::{Context, Error, ErrorKind, Result};
use tonic::{Code, Status};

/// The outcome of a call.
pub(super) type Reply<T> = std::result::Result<T, Status>;

/// Runs `work` on a thread, and to its end even if the client hangs up meanwhile.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context(|| "the call did not finish")?
}

/// Locks `mutex`. What the server keeps behind one stays usable after a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The error and its cure on one line, as the kubelet's events show it.
pub(super) fn message(error: &Error) -> String {
    match error.help() {
        Some(help) => format!("{error} ({help})"),
        None => error.to_string(),
    }
}

pub(super) fn status(error: Error) -> Status {
    let code = match error.kind() {
        // Not `NotFound`, which tells a kubelet that the container has gone.
        ErrorKind::Invalid | ErrorKind::CommandNotFound | ErrorKind::CommandNotExecutable => {
            Code::InvalidArgument
        }
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::Exists => Code::AlreadyExists,
        ErrorKind::WrongState => Code::FailedPrecondition,
        ErrorKind::Denied => Code::PermissionDenied,
        ErrorKind::Unsupported => Code::Unimplemented,
        _ => Code::Unknown,
    };
    Status::new(code, message(&error))
}

/// Stopping or removing what does not exist has succeeded.
pub(super) fn idempotent(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
