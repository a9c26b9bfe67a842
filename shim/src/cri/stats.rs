//! The calls about statistics.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use k8s_cri::v1;
use podrun_runtime::{ErrorKind, Result, Stats, Usage};

use super::call::lock;
use super::describe::{self, count};
use super::node::Node;
use super::view::{Container, Pod};
use super::{containers, network};

/// How long the size of a container's writable layer is reused, since measuring it walks a tree.
const DISK_AGE: Duration = Duration::from_secs(10);

/// How long an unused sample is kept.
const SAMPLE_AGE: Duration = Duration::from_secs(300);

/// Earlier readings, by the id of a container or a sandbox.
#[derive(Default)]
pub(super) struct Samples {
    cpu: Recent<Duration>,
    disk: Recent<(u64, u64)>,
}

#[derive(Default)]
struct Recent<T>(Mutex<HashMap<String, (Instant, T)>>);

impl<T: Copy> Recent<T> {
    fn get(&self, id: &str) -> Option<(Duration, T)> {
        lock(&self.0).get(id).map(|(when, value)| (when.elapsed(), *value))
    }

    fn put(&self, id: &str, value: T) {
        let (mut samples, now) = (lock(&self.0), Instant::now());
        samples.retain(|_, (when, _)| now - *when < SAMPLE_AGE);
        samples.insert(id.to_owned(), (now, value));
    }
}

impl Node {
    pub(super) fn container_stats(&self, id: &str) -> Result<v1::ContainerStats> {
        let found = self.view.container(id)?;
        Ok(self.measure_container(found.get(), &usage(found.get().pod)?))
    }

    /// One pod that cannot be measured does not hide the others: it is listed without figures.
    pub(super) fn list_container_stats(
        &self,
        filter: v1::ContainerStatsFilter,
    ) -> Vec<v1::ContainerStats> {
        let v1::ContainerStatsFilter { id, pod_sandbox_id, label_selector } = filter;
        let filter = v1::ContainerFilter { id, pod_sandbox_id, label_selector, state: None };
        let mut all = Vec::new();
        for pod in self.view.pods() {
            let stats = std::cell::LazyCell::new(|| usage(&pod).unwrap_or_default());
            let wanted = pod.containers().filter(|&it| containers::matches(&filter, it));
            all.extend(wanted.map(|container| self.measure_container(container, &stats)));
        }
        all
    }

    pub(super) fn sandbox_stats(&self, id: &str) -> Result<v1::PodSandboxStats> {
        let pod = self.view.sandbox(id)?;
        pod.require_ready()?;
        self.measure_sandbox(&pod)
    }

    /// A sandbox that has stopped, even just now, is left out.
    pub(super) fn list_sandbox_stats(
        &self,
        filter: &v1::PodSandboxStatsFilter,
    ) -> Vec<v1::PodSandboxStats> {
        let pods = self.view.pods();
        let wanted = pods.iter().filter(|pod| {
            pod.is_ready()
                && pod.id().starts_with(&filter.id)
                && describe::selects(&filter.label_selector, &pod.notes.labels)
        });
        wanted.filter_map(|pod| self.measure_sandbox(pod).ok()).collect()
    }

    fn measure_sandbox(&self, pod: &Pod) -> Result<v1::PodSandboxStats> {
        let stats = pod.handle.stats()?;
        let timestamp = describe::now();
        let mut interfaces = network::traffic(&pod.handle)?;
        let main = interfaces.iter().position(|interface| interface.name == "eth0");
        let default_interface = main.map(|at| interfaces.remove(at));
        let running = pod.containers().filter(Container::is_running);
        let v1::PodSandbox { id, metadata, labels, annotations, .. } = describe::sandbox(pod);
        let linux = v1::LinuxPodSandboxStats {
            cpu: Some(self.cpu(&id, &stats.pod)),
            memory: Some(memory(&stats.pod, None)),
            network: Some(v1::NetworkUsage { timestamp, default_interface, interfaces }),
            process: Some(v1::ProcessUsage { timestamp, process_count: count(stats.pod.pids) }),
            containers: running.map(|it| self.measure_container(it, &stats)).collect(),
        };
        Ok(v1::PodSandboxStats {
            attributes: Some(v1::PodSandboxAttributes { id, metadata, labels, annotations }),
            linux: Some(linux),
            windows: None,
        })
    }

    fn measure_container(&self, container: Container<'_>, stats: &Stats) -> v1::ContainerStats {
        let v1::Container { id, metadata, labels, annotations, .. } =
            describe::container(container);
        let usage = stats.containers.get(&container.record.name);
        v1::ContainerStats {
            cpu: usage.map(|usage| self.cpu(&id, usage)),
            memory: usage.map(|usage| memory(usage, container.record.resources.memory)),
            writable_layer: self.writable_layer(container),
            swap: None,
            attributes: Some(v1::ContainerAttributes { id, metadata, labels, annotations }),
        }
    }

    /// The rate is the mean since the last reading, so the first has none.
    fn cpu(&self, id: &str, usage: &Usage) -> v1::CpuUsage {
        let rate = self.samples.cpu.get(id).and_then(|(age, earlier)| {
            let used = usage.cpu.checked_sub(earlier)?;
            count((used.div_duration_f64(age) * 1e9) as u64)
        });
        self.samples.cpu.put(id, usage.cpu);
        v1::CpuUsage {
            timestamp: describe::now(),
            usage_core_nano_seconds: usage.cpu.as_nanos().try_into().ok().and_then(count),
            usage_nano_cores: rate,
        }
    }

    fn writable_layer(&self, container: Container<'_>) -> Option<v1::FilesystemUsage> {
        let Container { pod, record, notes } = container;
        let (bytes, inodes) = match self.samples.disk.get(&notes.id) {
            Some((age, size)) if age < DISK_AGE => size,
            _ => {
                let size = pod.handle.disk_usage(&record.name).ok()?;
                self.samples.disk.put(&notes.id, size);
                size
            }
        };
        Some(self.filesystem(bytes, inodes))
    }

    /// So much of the data directory's file system. A kubelet compares these paths to tell
    /// whether images and containers share one, so it is the same for both.
    pub(super) fn filesystem(&self, bytes: u64, inodes: u64) -> v1::FilesystemUsage {
        let mountpoint = self.runtime().settings().dir.to_string_lossy().into_owned();
        v1::FilesystemUsage {
            timestamp: describe::now(),
            fs_id: Some(v1::FilesystemIdentifier { mountpoint }),
            used_bytes: count(bytes),
            inodes_used: count(inodes),
        }
    }
}

/// A pod that has stopped uses nothing.
fn usage(pod: &Pod) -> Result<Stats> {
    match pod.handle.stats() {
        Err(error) if error.kind() == ErrorKind::WrongState => Ok(Stats::default()),
        outcome => outcome,
    }
}

fn memory(usage: &Usage, limit: Option<u64>) -> v1::MemoryUsage {
    v1::MemoryUsage {
        timestamp: describe::now(),
        working_set_bytes: count(usage.working_set),
        available_bytes: limit.and_then(|limit| count(limit.saturating_sub(usage.working_set))),
        usage_bytes: count(usage.memory),
        rss_bytes: count(usage.rss),
        page_faults: count(usage.page_faults),
        major_page_faults: count(usage.major_page_faults),
    }
}
