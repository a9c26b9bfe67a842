//! Waiting on a condition, with a deadline that suits the machine.

use std::time::{Duration, Instant};

/// Whether this is the emulated guest of `make test-guest`, which tests may change at will.
pub fn in_guest() -> bool {
    std::env::var_os("PODRUN_TEST_GUEST").is_some()
}

/// How long anything may take before a test calls it stuck.
pub fn patience() -> Duration {
    Duration::from_secs(if in_guest() { 120 } else { 40 })
}

/// Polls until `condition` holds. `what` completes "gave up waiting for ...".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Polls until `attempt` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    match poll(patience(), attempt) {
        Some(value) => value,
        None => panic!("gave up waiting for {what} after {:?}", patience()),
    }
}

/// Tries ever less often, so that a quick answer is seen at once and a slow one costs little.
pub(crate) fn poll<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let last = start.elapsed() > limit;
        let value = attempt();
        if value.is_some() || last {
            return value;
        }
        let pause = start.elapsed() / 8;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(250)));
    }
}
