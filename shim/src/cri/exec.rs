//! The calls that reach into a running pod: `ExecSync`, and those that answer with a URL.

use std::sync::Mutex;
use std::time::Duration;

use k8s_cri::v1;
use podrun_runtime::{Context, Error, Exec, Result};
use tonic::Status;

use super::call::{Reply, lock, status};
use super::node::Node;
use super::process::{self, Pipe, Running};
use super::server::LARGEST_MESSAGE;
use super::stream::{Command, Forward, Job, Process, Wanted};
use super::translate;
use super::view::Found;

/// How much of each of `ExecSync`'s two outputs is kept, so that the answer fits in a message.
const KEPT: usize = LARGEST_MESSAGE / 2 - 1024;

impl Node {
    /// Unlike the calls that change something, this ends when the client hangs up, and the
    /// command with it.
    pub(super) async fn exec_sync(
        &self,
        request: v1::ExecSyncRequest,
    ) -> Reply<v1::ExecSyncResponse> {
        let v1::ExecSyncRequest { container_id, cmd, timeout } = request;
        let start = async {
            let exec = Exec { command: command(cmd)?, ..Exec::default() };
            let found = self.view.container(&container_id)?.running()?;
            let (pod, name) = (found.handle().clone(), found.name().clone());
            let (running, streams) = Running::start(pod, name, exec).await?;
            Ok((running, [Pipe::open(streams.stdout)?, Pipe::open(streams.stderr)?]))
        };
        let (running, pipes) = start.await.map_err(status)?;
        let outputs = Mutex::new([Vec::new(), Vec::new()]);
        let relay = process::relay(Some(&running), pipes, |stream, mut data| {
            if let Some(kept) = lock(&outputs).get_mut(stream) {
                data.truncate(KEPT - kept.len());
                kept.extend_from_slice(&data);
            }
            std::future::ready(())
        });
        let limit = match u64::try_from(timeout) {
            Ok(seconds @ 1..) => Duration::from_secs(seconds),
            _ => Duration::MAX,
        };
        let Ok(exit) = tokio::time::timeout(limit, relay).await else {
            running.kill().await;
            return Err(Status::deadline_exceeded(format!(
                "the command was killed after {timeout} s"
            )));
        };
        let [stdout, stderr] = std::mem::take(&mut *lock(&outputs));
        Ok(v1::ExecSyncResponse { stdout, stderr, exit_code: exit.map_err(status)?.into() })
    }

    pub(super) fn exec(&self, request: v1::ExecRequest) -> Result<Job> {
        let v1::ExecRequest { container_id, cmd, tty, stdin, stdout, stderr } = request;
        let wanted = check(Wanted { stdin, stdout, stderr, terminal: tty })?;
        let process = Process::Exec(command(cmd)?);
        Ok(job(&self.view.container(&container_id)?.running()?, process, wanted))
    }

    pub(super) fn attach(&self, request: v1::AttachRequest) -> Result<Job> {
        let v1::AttachRequest { container_id, tty, stdin, stdout, stderr } = request;
        let wanted = check(Wanted { stdin, stdout, stderr, terminal: tty })?;
        let found = self.view.container(&container_id)?.running()?;
        let notes = found.get().notes;
        if stdin && !notes.stdin {
            return Err(Error::invalid("stdin: the container was created without one"));
        }
        let process = Process::Main { ends_input: notes.stdin_once && !notes.terminal };
        Ok(job(&found, process, wanted))
    }

    pub(super) fn port_forward(&self, request: &v1::PortForwardRequest) -> Result<Job> {
        if request.port.len() > Forward::MOST_PORTS {
            return Err(Error::invalid(format!(
                "port: at most {} are possible",
                Forward::MOST_PORTS
            )));
        }
        let ports = request.port.iter().map(|&port| translate::port(port));
        let ports = ports.collect::<Result<_>>().context(|| "port")?;
        let pod = self.view.sandbox(&request.pod_sandbox_id)?;
        pod.require_ready()?;
        Ok(Job::Forward(Forward { pod: pod.handle.clone(), ports }))
    }
}

fn job(found: &Found, process: Process, wanted: Wanted) -> Job {
    let (pod, container) = (found.handle().clone(), found.name().clone());
    Job::Command(Command { pod, container, process, wanted })
}

fn command(words: Vec<String>) -> Result<Vec<String>> {
    match words.is_empty() {
        true => Err(Error::invalid("cmd: it is empty")),
        false => translate::words(words, "cmd"),
    }
}

fn check(wanted: Wanted) -> Result<Wanted> {
    match wanted {
        Wanted { stdin: false, stdout: false, stderr: false, .. } => {
            Err(Error::invalid("stdin, stdout, stderr: at least one must be set"))
        }
        Wanted { terminal: true, stderr: true, .. } => {
            Err(Error::invalid("stderr: with tty, it is part of stdout"))
        }
        _ => Ok(wanted),
    }
}
