//! Measuring several contenders in turns, so that the machine's moods touch them all alike.

use std::process::Stdio;
use std::time::{Duration, Instant};

use podrun_integration::Cmd;

use crate::figure::Figure;

/// A piece of work that podrun and its peers each do many times.
pub(crate) struct Race<'a> {
    work: &'a str,
    rounds: usize,
    gap: Duration,
    /// podrun comes first.
    lanes: Vec<Lane<'a>>,
}

struct Lane<'a> {
    name: &'a str,
    target: Option<f64>,
    attempt: Box<dyn FnMut() -> Duration + 'a>,
}

impl<'a> Race<'a> {
    /// `podrun` does the work once, and returns how long the part that counts took.
    pub(crate) fn new(work: &'a str, rounds: usize, podrun: impl FnMut() -> Duration + 'a) -> Self {
        Self { work, rounds, gap: Duration::from_millis(100), lanes: Vec::new() }
            .lane("podrun", None, podrun)
    }

    /// Replaces the pause of 0.1 s before each attempt.
    pub(crate) fn gap(self, gap: Duration) -> Self {
        Self { gap, ..self }
    }

    /// Adds a peer, of whose time podrun may take the multiple `target`.
    pub(crate) fn peer(
        self,
        name: &'a str,
        target: f64,
        attempt: impl FnMut() -> Duration + 'a,
    ) -> Self {
        self.lane(name, Some(target), attempt)
    }

    /// Adds a contender that is only there for scale.
    pub(crate) fn floor(self, name: &'a str, attempt: impl FnMut() -> Duration + 'a) -> Self {
        self.lane(name, None, attempt)
    }

    fn lane(
        mut self,
        name: &'a str,
        target: Option<f64>,
        attempt: impl FnMut() -> Duration + 'a,
    ) -> Self {
        self.lanes.push(Lane { name, target, attempt: Box::new(attempt) });
        self
    }

    /// Runs a round to warm the caches, and then those that count. The order changes each round,
    /// since the kernel finishes one attempt's clean-up during the next.
    pub(crate) fn run(mut self) -> Figure {
        rustix::fs::sync();
        let count = self.lanes.len();
        let mut samples = vec![Vec::new(); count];
        for round in 0..=self.rounds {
            let mut order: Vec<_> = (0..count).collect();
            order.rotate_left(round / 2 % count);
            if round % 2 == 1 {
                order.reverse();
            }
            for lane in order {
                std::thread::sleep(self.gap);
                let time = (self.lanes[lane].attempt)();
                samples[lane].extend((round > 0).then_some(milliseconds(time)));
            }
        }
        let mut samples = samples.into_iter();
        let own = Figure::new(self.work, "ms", samples.next().unwrap());
        let peers = self.lanes[1..].iter().zip(samples);
        peers.fold(own, |figure, (lane, samples)| figure.against(lane.name, lane.target, samples))
    }
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// How long `work` takes.
pub(crate) fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// How long a command takes to succeed.
pub(crate) fn time(command: Cmd) -> Duration {
    time_all(vec![command])
}

/// How long it takes until commands that are started together have all succeeded.
pub(crate) fn time_all(commands: Vec<Cmd>) -> Duration {
    let mut commands: Vec<_> = commands.into_iter().map(Cmd::into_command).collect();
    let start = Instant::now();
    let children: Vec<_> = commands
        .iter_mut()
        .map(|command| command.stdout(Stdio::null()).stderr(Stdio::inherit()).spawn().unwrap())
        .collect();
    let statuses: Vec<_> = children.into_iter().map(|mut child| child.wait().unwrap()).collect();
    let time = start.elapsed();
    for (command, status) in commands.iter().zip(statuses) {
        assert!(status.success(), "{}: {status}", command.get_program().display());
    }
    time
}
