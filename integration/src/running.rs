//! A program that is still running.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal};

use crate::command::Output;
use crate::wait::{patience, poll, wait_for, wait_until};

/// How much of one stream is copied to the test's own output.
const SHOWN: usize = 8 * 1024;

/// A child process whose output is read as it comes. Dropping this kills it.
#[derive(Debug)]
pub struct Running {
    child: Child,
    stdout: Collector,
    stderr: Collector,
    /// How much of the standard output [`Running::line`] has returned.
    consumed: usize,
}

impl Running {
    #[track_caller]
    pub(crate) fn start(mut command: Command, input: Option<Vec<u8>>) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args().take(100));
        let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot run {shown}: {error}"),
        };
        let pid = child.id();
        eprintln!("[{pid}] $ {shown}");
        if let Some(bytes) = input {
            let mut stdin = child.stdin.take().unwrap();
            thread::spawn(move || stdin.write_all(&bytes));
        }
        let stdout = Collector::new(child.stdout.take(), format!("[{pid}] out"));
        let stderr = Collector::new(child.stderr.take(), format!("[{pid}] err"));
        Self { child, stdout, stderr, consumed: 0 }
    }

    /// Its process id.
    pub fn pid(&self) -> i32 {
        self.child.id().try_into().unwrap()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits for the next line of its standard output.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let from = self.consumed;
        let line = self.stdout.wait("a line of output", |bytes| {
            let length = bytes[from..].iter().position(|byte| *byte == b'\n')?;
            Some(bytes[from..][..length].to_vec())
        });
        self.consumed += line.len() + 1;
        String::from_utf8_lossy(&line).into_owned()
    }

    /// Reads lines of its standard output until one holds `text`, and returns that one.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        eprintln!("[{}] expecting {text:?}", self.pid());
        loop {
            let line = self.line();
            if line.contains(text) {
                return line;
            }
        }
    }

    /// Waits until its standard error holds `text`.
    #[track_caller]
    pub fn expect_stderr(&self, text: &str) {
        self.stderr.wait(&format!("{text:?} on standard error"), |bytes| {
            String::from_utf8_lossy(bytes).contains(text).then_some(())
        });
    }

    /// Writes to its input, which [`Cmd::open_input`](crate::Cmd::open_input) kept open.
    #[track_caller]
    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().expect("no open input").write_all(text.as_bytes()).unwrap();
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Whether it has yet to end.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends it SIGTERM, and waits for its end.
    #[track_caller]
    pub fn stop(mut self) -> Output {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends it SIGKILL and waits for it, but not for other processes that hold its output.
    pub fn kill(self) {}

    /// Closes its input, and waits for its end and that of its output.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        drop(self.child.stdin.take());
        let what = format!("process {} to end", self.pid());
        let status = wait_for(&what, || self.child.try_wait().unwrap());
        wait_until("its output to be closed", || self.stdout.ended() && self.stderr.ended());
        let status = status.code().or(status.signal().map(|signal| -signal)).unwrap();
        eprintln!("[{}] exit {status}", self.pid());
        Output { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Reads one stream to its end, on a thread.
#[derive(Debug)]
struct Collector {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Collector {
    fn new(stream: Option<impl Read + Send + 'static>, label: String) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&bytes);
        let reader = stream.map(|stream| thread::spawn(move || collect(stream, &shared, &label)));
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn ended(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Fails as soon as the stream ends without what is sought.
    #[track_caller]
    fn wait<T>(&self, what: &str, find: impl Fn(&[u8]) -> Option<T>) -> T {
        let outcome = poll(patience(), || {
            let ended = self.ended();
            let found = find(&self.bytes.lock().unwrap());
            (ended || found.is_some()).then_some(found)
        });
        match outcome {
            Some(Some(found)) => found,
            Some(None) => panic!("the stream ended without {what}"),
            None => panic!("gave up waiting for {what} after {:?}", patience()),
        }
    }
}

fn collect(mut stream: impl Read, bytes: &Mutex<Vec<u8>>, label: &str) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        let mut bytes = bytes.lock().unwrap();
        let shown = &buffer[..length.min(SHOWN.saturating_sub(bytes.len()))];
        let lines = String::from_utf8_lossy(shown);
        let text: String = lines.lines().map(|line| format!("{label}| {line}\n")).collect();
        eprint!("{text}");
        bytes.extend_from_slice(&buffer[..length]);
    }
}
