//! A throwaway host's file systems.

use std::ffi::CString;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs};

use rustix::fs::{CWD, FileType, Mode};
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};

use super::Throwaway;
use super::cgroups::{hierarchies, is_unified};

const DEVICES: [(&str, u32, u32); 7] = [
    ("null", 1, 3),
    ("zero", 1, 5),
    ("full", 1, 7),
    ("random", 1, 8),
    ("urandom", 1, 9),
    ("tty", 5, 0),
    ("ptmx", 5, 2),
];

/// Builds the new root, with `storage` for what belongs on a disk, and moves into it.
pub(super) fn enter(host: &Throwaway, storage: &Path) {
    let here = env::current_dir().unwrap();
    let everywhere = |kind| rustix::mount::mount_change("/", kind | MountPropagationFlags::REC);
    everywhere(MountPropagationFlags::PRIVATE).unwrap();

    let root = Root::over_this_one(&storage.join("memory"));
    root.mount_kernel_trees();
    root.mount_devices();
    root.mount("tmpfs", "/run", "mode=755");
    root.mount("tmpfs", "/tmp", "mode=1777");
    let backing = if host.on_disk { storage.to_owned() } else { storage.join("memory") };
    root.bind(&directory(backing.join("lib"), 0o755), "/var/lib");
    root.bind(&directory(backing.join("scratch"), 0o755), "/scratch");
    root.bind(&directory(storage.join("tmp"), 0o1777), "/var/tmp");
    for path in &host.read_only {
        rustix::mount::mount_remount(root.share(path), MountFlags::BIND | MountFlags::RDONLY, "")
            .unwrap();
    }
    for path in host.writable.iter().filter(|path| path.parent().is_some()) {
        root.share(path);
    }

    env::set_current_dir(&root.0).unwrap();
    rustix::process::pivot_root(".", ".").unwrap();
    rustix::mount::unmount(".", UnmountFlags::DETACH).unwrap();
    env::set_current_dir(here).or_else(|_| env::set_current_dir("/")).unwrap();
    everywhere(MountPropagationFlags::SHARED).unwrap();
}

/// Where the new root is, seen from the old one.
struct Root(PathBuf);

impl Root {
    fn over_this_one(memory: &Path) -> Self {
        mount("tmpfs", &directory(memory.to_owned(), 0o755), "mode=755");
        let [upper, work, root] =
            ["upper", "work", "root"].map(|n| directory(memory.join(n), 0o755));
        let layers = format!("lowerdir=/,upperdir={},workdir={}", upper.display(), work.display());
        mount("overlay", &root, &layers);
        Self(root)
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.0.join(path.as_ref().strip_prefix("/").unwrap());
        fs::create_dir_all(&path).unwrap();
        path
    }

    fn mount(&self, kind: &str, path: impl AsRef<Path>, options: &str) {
        mount(kind, &self.at(path), options);
    }

    fn bind(&self, source: &Path, path: impl AsRef<Path>) {
        rustix::mount::mount_bind(source, self.at(path)).unwrap();
    }

    /// Shows a real directory at its own path, where any user can reach it.
    fn share(&self, path: &Path) -> PathBuf {
        let path = path.canonicalize().unwrap();
        self.bind(&path, &path);
        for parent in path.ancestors().skip(1).map(|parent| self.at(parent)) {
            let mode = parent.metadata().unwrap().permissions().mode();
            if mode & 0o001 == 0 {
                // A parent that is itself shared is read-only, and stays as it is.
                let _ = fs::set_permissions(parent, fs::Permissions::from_mode(mode | 0o011));
            }
        }
        self.at(path)
    }

    fn mount_kernel_trees(&self) {
        self.mount("proc", "/proc", "");
        self.mount("sysfs", "/sys", "");
        if !is_unified() {
            self.mount("tmpfs", "/sys/fs/cgroup", "mode=755");
        }
        for tree in hierarchies() {
            match tree.controllers.as_str() {
                "" => self.mount("cgroup2", &tree.mount, ""),
                named if named.starts_with("name=") => {
                    self.mount("cgroup", &tree.mount, &format!("none,{named}"));
                }
                controllers => self.mount("cgroup", &tree.mount, controllers),
            }
        }
    }

    fn mount_devices(&self) {
        self.mount("tmpfs", "/dev", "mode=755");
        self.mount("devpts", "/dev/pts", "newinstance,mode=600,ptmxmode=666");
        self.mount("tmpfs", "/dev/shm", "mode=1777");
        self.at("/dev/mqueue");
        let dev = self.at("/dev");
        for (name, major, minor) in DEVICES {
            let (node, number) = (dev.join(name), rustix::fs::makedev(major, minor));
            rustix::fs::mknodat(CWD, &node, FileType::CharacterDevice, Mode::empty(), number)
                .unwrap();
            fs::set_permissions(node, fs::Permissions::from_mode(0o666)).unwrap();
        }
        for (name, link) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
            symlink(format!("/proc/self/fd{link}"), dev.join(name)).unwrap();
        }
    }
}

fn directory(path: PathBuf, mode: u32) -> PathBuf {
    fs::create_dir(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    path
}

fn mount(kind: &str, target: &Path, options: &str) {
    let options = CString::new(options).unwrap();
    if let Err(errno) = rustix::mount::mount(kind, target, kind, MountFlags::empty(), &*options) {
        panic!("cannot mount {kind} at {}: {errno}", target.display());
    }
}
