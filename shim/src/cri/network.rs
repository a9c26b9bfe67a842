//! Looking into a pod's network namespace.

use std::os::fd::AsFd;

use k8s_cri::v1;
use podrun_runtime::{Context, Error, PodHandle, Result};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::describe::count;

/// Runs `work` in the pod's network, on a thread that ends with it.
pub(super) fn within<T: Send>(pod: &PodHandle, work: impl FnOnce() -> T + Send) -> Result<T> {
    let Some(namespace) = pod.network_namespace()? else { return Ok(work()) };
    let action = || "cannot enter the pod's network";
    let inside = || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
            .map(|()| work())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, inside).context(action)?;
        thread.join().map_err(|_| Error::failed(action()))?.context(action)
    })
}

/// The traffic of each of the pod's interfaces but loopback.
pub(super) fn traffic(pod: &PodHandle) -> Result<Vec<v1::NetworkInterfaceUsage>> {
    let table = within(pod, || std::fs::read_to_string("/proc/thread-self/net/dev"))?;
    Ok(parse(&table.context(|| "cannot read the pod's traffic")?))
}

/// After two heading lines, each is a name, eight figures received and eight sent.
fn parse(table: &str) -> Vec<v1::NetworkInterfaceUsage> {
    let interface = |line: &str| {
        let (name, figures) = line.rsplit_once(':')?;
        let figure = |at| figures.split_whitespace().nth(at)?.parse().ok().and_then(count);
        Some(v1::NetworkInterfaceUsage {
            name: name.trim().to_owned(),
            rx_bytes: figure(0),
            rx_errors: figure(2),
            tx_bytes: figure(8),
            tx_errors: figure(10),
        })
    };
    table.lines().filter_map(interface).filter(|interface| interface.name != "lo").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_table_is_read() {
        let table = "Inter-|   Receive |  Transmit\n face |bytes packets|bytes packets\n    \
            lo: 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9\n  eth0:100 1 2 3 4 5 6 7 800 9 10 11 12 13 14 15\n";
        let expected = v1::NetworkInterfaceUsage {
            name: "eth0".into(),
            rx_bytes: count(100),
            rx_errors: count(2),
            tx_bytes: count(800),
            tx_errors: count(10),
        };
        assert_eq!(parse(table), [expected]);
    }
}
