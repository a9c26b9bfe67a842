//! The time that each phase of a start takes, for `--debug`.

use std::sync::Mutex;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// When the last phase ended, if phases are being timed.
static LAST: Mutex<Option<Duration>> = Mutex::new(None);

/// The monotonic clock. Unlike an `Instant`, it can be handed across an exec.
pub(crate) fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// Starts timing, with a first phase that began at `since`.
pub(crate) fn begin(since: Duration) {
    if let Ok(mut last) = LAST.lock() {
        *last = Some(since);
    }
}

/// Ends the phase called `name`.
pub(crate) fn phase(name: &str) {
    if let Ok(Some(last)) = LAST.lock().as_deref_mut() {
        let millis = now().saturating_sub(*last).as_secs_f64() * 1e3;
        crate::report::line(format_args!("debug: {millis:7.3} ms  {name}"));
        *last = now();
    }
}
