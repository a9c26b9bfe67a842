//! From a stored image to the pod's removal. crun is given a ready bundle, which `podrun bundle`
//! wrote from the same arguments, so both do the same work on the container.

use std::time::Duration;

use podrun_integration::{Cmd, Host, IMAGE, oci};

use crate::figure::Figure;
use crate::peers::{Podman, tool};
use crate::race::{Race, time, time_all};

/// A container with memory and pids limits, some binds and the host's network.
pub(crate) struct Work<'a> {
    host: &'a Host,
    /// What follows `podrun run`.
    arguments: String,
    bundle: String,
}

impl<'a> Work<'a> {
    /// `command` is the program and its arguments.
    pub(crate) fn new(host: &'a Host, flags: &str, binds: usize, command: &str) -> Self {
        let volume = |n| {
            let source = host.dir(format!("volumes/{n}"));
            format!("--volume v{n},kind=host,source={source} --mount volume=v{n},target=/mnt/{n} ")
        };
        let volumes: String = (0..binds).map(volume).collect();
        let (program, rest) = command.split_once(' ').unwrap_or((command, ""));
        let arguments = format!(
            "{flags} --net=host --pids=100 {volumes} {} --memory=256Mi --exec={program} -- {rest}",
            host.image()
        );
        let bundle = host.path("bundle");
        host.podrun(format!("bundle {bundle} {arguments}")).ok();
        Self { host, arguments, bundle }
    }

    fn privileged(host: &'a Host, binds: usize) -> Self {
        Self::new(host, "--privileged", binds, "/bin/true")
    }

    pub(crate) fn podrun(&self, flags: &str) -> Cmd {
        self.host.podrun(format!("run {flags} {}", self.arguments))
    }

    /// `run` of `crun` or `runc`, which also deletes the container.
    pub(crate) fn peer(&self, runtime: &str, flags: &str, name: &str) -> Cmd {
        tool(runtime).words(format!("run {flags} --bundle {} {name}", self.bundle))
    }

    fn race(&self, work: &'a str, rounds: usize, target: f64) -> Race<'_> {
        Race::new(work, rounds, || time(self.podrun("--rm")))
            .peer("crun", target, || time(self.peer("crun", "", "bench")))
    }
}

pub(crate) fn spaced(host: &Host) -> Vec<Figure> {
    let work = Work::privileged(host, 4);
    let podman = Podman::new(host);
    podman.import(host.default_archive(), IMAGE);
    let binds = |form: fn(usize) -> String| (0..4).map(form).collect::<Vec<_>>().join(" ");
    let podman_run = format!(
        "run --rm --pull=never --privileged --net=host --memory=256m --pids-limit=100 {} \
         --entrypoint=/bin/true {IMAGE}",
        binds(|n| format!("--volume /scratch/volumes/{n}:/mnt/{n}"))
    );
    let bubblewrap = format!(
        "--bind {}/rootfs / --unshare-pid --unshare-ipc --unshare-uts --proc /proc --dev /dev {} \
         /bin/true",
        work.bundle,
        binds(|n| format!("--bind /scratch/volumes/{n} /mnt/{n}"))
    );
    let race = work
        .race("Privileged start to removal, 0.1 s apart", 30, 0.4)
        .peer("podman", 0.1, || time(podman.command(&podman_run)))
        .floor("runc", || time(work.peer("runc", "", "bench")))
        .floor("bubblewrap", || time(tool("bwrap").words(&bubblewrap)));
    vec![race.run()]
}

pub(crate) fn back_to_back(host: &Host) -> Vec<Figure> {
    // Turns of ten, so that each contender mostly follows itself and pays for its own clean-up.
    let ten = |command: &dyn Fn() -> Cmd| (0..10).map(|_| time(command())).sum::<Duration>() / 10;
    let work = Work::privileged(host, 4);
    let race = Race::new("Privileged start, back to back", 15, || ten(&|| work.podrun("--rm")))
        .peer("crun", 0.8, || ten(&|| work.peer("crun", "", "bench")));
    vec![race.gap(Duration::ZERO).run()]
}

pub(crate) fn confined(host: &Host) -> Vec<Figure> {
    let work = Work::new(host, "", 4, "/bin/true");
    vec![work.race("Start with seccomp and device rules", 30, 0.7).run()]
}

pub(crate) fn many_binds(host: &Host) -> Vec<Figure> {
    vec![Work::privileged(host, 1000).race("Start with 1,000 binds", 15, 1.0).run()]
}

pub(crate) fn many_host_mounts(host: &Host) -> Vec<Figure> {
    let work = Work::privileged(host, 4);
    for number in 0..2000 {
        host.tmpfs(format!("other/{number}"), "");
    }
    vec![work.race("Start beside 2,000 host mounts", 15, 1.0).run()]
}

pub(crate) fn full_store(host: &Host) -> Vec<Figure> {
    let work = Work::privileged(host, 4);
    let (full, empty) = ("/var/lib/podrun", "/var/lib/empty");
    let import = host.podrun(format!("--dir={empty} image import --name {IMAGE}"));
    import.arg(host.default_archive()).ok();
    for number in 1..200 {
        let layer = oci::Layer::new().file("number", number.to_string());
        host.import(&oci::Image::new().layer(layer), &format!("registry.test/other:{number}"));
    }
    for _ in 0..100 {
        time_all((0..10).map(|_| work.podrun("")).collect());
    }
    assert_eq!(host.pods().len(), 1000);
    let start = |dir| time(work.podrun(&format!("--rm --dir={dir}")));
    let race = Race::new("Start beside 1,000 exited pods and 200 images", 40, || start(full));
    vec![race.peer("an empty store", 1.1, || start(empty)).run()]
}

pub(crate) fn at_once(host: &Host) -> Vec<Figure> {
    let work = Work::privileged(host, 4);
    let hundred = |command: &dyn Fn(usize) -> Cmd| time_all((0..100).map(command).collect());
    let race = Race::new("100 pods at once", 7, || hundred(&|_| work.podrun("--rm"))).peer(
        "crun",
        0.7,
        || hundred(&|n| work.peer("crun", "", &format!("bench-{n}"))),
    );
    vec![race.gap(Duration::from_millis(500)).run()]
}
