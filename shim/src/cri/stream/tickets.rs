//! The tokens in streaming URLs. Any user of the host can reach the port, so they are its lock.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How long a token is good for.
const LIFE: Duration = Duration::from_secs(60);

/// How many may be outstanding.
const MOST: usize = 1000;

/// Requests that wait for their client, each behind a token that works once.
pub(super) struct Tickets<T>(HashMap<String, (Instant, T)>);

impl<T> Tickets<T> {
    pub(super) fn new() -> Self {
        Self(HashMap::new())
    }

    /// Keeps `request` behind `token`, unless too many are waiting.
    #[must_use]
    pub(super) fn issue(&mut self, token: String, request: T, now: Instant) -> bool {
        self.0.retain(|_, (expiry, _)| now < *expiry);
        self.0.len() < MOST && self.0.insert(token, (now + LIFE, request)).is_none()
    }

    pub(super) fn redeem(&mut self, token: &str, now: Instant) -> Option<T> {
        self.0.remove(token).and_then(|(expiry, request)| (now < expiry).then_some(request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_works_once_and_expires() {
        let (mut tickets, now) = (Tickets::new(), Instant::now());
        assert!(tickets.issue("a".into(), 1, now) && tickets.issue("b".into(), 2, now));
        assert_eq!(tickets.redeem("a", now + LIFE / 2), Some(1));
        assert_eq!(tickets.redeem("a", now + LIFE / 2), None);
        assert_eq!(tickets.redeem("b", now + LIFE), None);
    }

    #[test]
    fn expired_tokens_make_room() {
        let (mut tickets, now) = (Tickets::new(), Instant::now());
        assert!((0..MOST).all(|n| tickets.issue(n.to_string(), (), now)));
        assert!(!tickets.issue("more".into(), (), now));
        assert!(tickets.issue("more".into(), (), now + LIFE));
    }
}
