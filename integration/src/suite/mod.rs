//! Tests, and the program that runs each in a process and on a host of its own.

mod runner;

use std::time::Duration;

pub use runner::main;

use crate::host::Host;
use crate::wait::in_guest;

/// The status of a test's process when it skips. Its last line of output is the reason.
const SKIPPED: i32 = 77;

/// Lists test functions, each named after its path and followed by any of [`Test`]'s modifiers:
/// `tests![plain, slow.limit(300), in_a_unit.systemd()]`.
#[macro_export]
macro_rules! tests {
    ($($function:ident $(.$modifier:ident($($value:expr),*))*),* $(,)?) => {
        vec![$($crate::Test::new($function) $(.$modifier($($value),*))*),*]
    };
}

/// One test. By default it needs root, runs on a throwaway host and may take two minutes.
pub struct Test {
    name: String,
    body: Box<dyn Fn(&Host) + Send>,
    needs: Needs,
    limit: Duration,
    on_disk: bool,
    native_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    Nothing,
    Root,
    Systemd,
}

impl Test {
    /// A test named after its function's path.
    pub fn new<F: Fn(&Host) + Send + 'static>(function: F) -> Self {
        let path = std::any::type_name::<F>();
        Self::named(path.split_once("::").map_or(path, |(_crate, rest)| rest), function)
    }

    /// A test with a name of its own, such as one row of a table.
    pub fn named(name: impl Into<String>, body: impl Fn(&Host) + Send + 'static) -> Self {
        Self {
            name: name.into(),
            body: Box::new(body),
            needs: Needs::Root,
            limit: Duration::from_secs(120),
            on_disk: false,
            native_only: false,
        }
    }

    /// It also runs without root, and then on the real host: it may write only to its scratch
    /// directory.
    #[must_use]
    pub fn rootless(self) -> Self {
        Self { needs: Needs::Nothing, ..self }
    }

    /// It needs the real systemd, so it runs only in the guest: alone, and not isolated.
    #[must_use]
    pub fn systemd(self) -> Self {
        Self { needs: Needs::Systemd, ..self }
    }

    /// It is too slow under emulation, and is skipped in the guest.
    #[must_use]
    pub fn native_only(self) -> Self {
        Self { native_only: true, ..self }
    }

    /// Its `/var/lib` and scratch directory are on disk instead of in memory.
    #[must_use]
    pub fn on_disk(self) -> Self {
        Self { on_disk: true, ..self }
    }

    /// It may take this many seconds, and three times that in the guest.
    #[must_use]
    pub fn limit(self, seconds: u64) -> Self {
        Self { limit: Duration::from_secs(seconds), ..self }
    }

    /// Why it cannot run here.
    fn obstacle(&self) -> Option<&'static str> {
        match self.needs {
            Needs::Root | Needs::Systemd if !is_root() => Some("needs root"),
            Needs::Systemd if !in_guest() => Some("needs the systemd of `make test-guest`"),
            _ if self.native_only && in_guest() => Some("too slow under emulation"),
            _ => None,
        }
    }

    fn is_isolated(&self) -> bool {
        is_root() && self.needs != Needs::Systemd
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Ends the test as skipped, which is not a pass.
pub fn skip(reason: impl std::fmt::Display) -> ! {
    eprintln!("\n{reason}");
    std::process::exit(SKIPPED)
}
