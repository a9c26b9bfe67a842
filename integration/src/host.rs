//! The machine that one test has to itself.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};

use rustix::mount::{MountFlags, UnmountFlags};
use serde_json::Value;

use crate::command::Cmd;
use crate::leaks::{Census, Scope};
use crate::suite::skip;
use crate::{oci, paths};

/// The name that [`Host::image`] gives the default image. Its app is called `probe`.
pub const IMAGE: &str = "registry.test/probe:1";

/// What a test is handed. A path given to a method is absolute, or else beneath an empty scratch
/// directory; paths come back as text, ready to be put in a command line.
#[derive(Debug)]
pub struct Host {
    scratch: PathBuf,
    default_archive: PathBuf,
    imported: Once,
    /// What may be there when the test ends.
    allowed: Mutex<Census>,
}

impl Host {
    pub(crate) fn new(scratch: PathBuf, default_archive: PathBuf, allowed: Census) -> Self {
        Self { scratch, default_archive, imported: Once::new(), allowed: Mutex::new(allowed) }
    }

    /// The throwaway host that this process is on, for a program that is no test.
    pub fn standalone() -> Self {
        assert!(std::env::var_os("ISOLATED").is_some(), "this is not a throwaway host");
        let archive = PathBuf::from("/var/tmp/probe.tar");
        oci::Image::probe().write(&archive);
        Self::new("/scratch".into(), archive, Census::take(Scope::Everything))
    }

    /// `podrun` with these arguments, split as by [`Cmd::words`].
    pub fn podrun(&self, arguments: impl AsRef<str>) -> Cmd {
        Cmd::new(paths::programs().join("podrun")).words(arguments)
    }

    /// `podrun run --rm FLAGS IMAGE -- STEPS`: the probe in the default image. Unless the flags
    /// name a network, it has none.
    pub fn probe(&self, flags: impl AsRef<str>, steps: impl AsRef<str>) -> Cmd {
        let (flags, steps) = (flags.as_ref(), steps.as_ref());
        let network =
            if flags.contains("--net") || flags.contains("fly") { "" } else { "--net=none" };
        self.podrun(format!("run --rm {network} {flags} {} -- {steps}", self.image()))
    }

    /// Runs a shell script on the host, requires success and returns its output.
    #[track_caller]
    pub fn sh(&self, script: impl AsRef<str>) -> String {
        Cmd::new("sh").arg("-ec").arg(script.as_ref()).dir(&self.scratch).ok()
    }

    /// Stores [`oci::Image::probe`] as [`IMAGE`], the first time, and returns that name.
    pub fn image(&self) -> &'static str {
        self.imported.call_once(|| self.import_archive(&self.default_archive, IMAGE));
        IMAGE
    }

    /// The OCI archive of the default image.
    pub fn default_archive(&self) -> &Path {
        &self.default_archive
    }

    /// Stores `image` under `name`.
    #[track_caller]
    pub fn import(&self, image: &oci::Image, name: &str) {
        let archive = tempfile::NamedTempFile::new().unwrap();
        image.write(archive.path());
        self.import_archive(archive.path(), name);
    }

    /// Stores an archive's image under `name`.
    #[track_caller]
    pub fn import_archive(&self, archive: &Path, name: &str) {
        self.podrun("image import").arg(archive).args(["--name", name]).ok();
    }

    /// What `podrun list --format=json` says.
    #[track_caller]
    pub fn pods(&self) -> Vec<Value> {
        self.podrun("list --format=json").json().as_array().cloned().unwrap_or_default()
    }

    /// The path of an installed program. Skips the test if there is none.
    pub fn require(&self, program: &str) -> PathBuf {
        paths::tool(program).unwrap_or_else(|| skip(format!("{program} is not installed")))
    }

    /// Whether the machine has cgroup v2 alone.
    pub fn has_cgroup_v2(&self) -> bool {
        crate::isolate::is_unified()
    }

    /// The absolute form of `path`. Nothing is made.
    pub fn path(&self, path: impl AsRef<Path>) -> String {
        self.scratch.join(path).into_os_string().into_string().unwrap()
    }

    /// Makes a directory, with its parents.
    #[track_caller]
    pub fn dir(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::create_dir_all(&path).unwrap();
        path
    }

    /// Writes a file by renaming a new one into place, and makes its parents.
    #[track_caller]
    pub fn file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> String {
        self.replace(path, |aside| fs::write(aside, content))
    }

    /// Writes an executable shell script.
    #[track_caller]
    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> String {
        let path = self.file(path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Makes `path` a symbolic link to `target`, in place of any file there.
    #[track_caller]
    pub fn symlink(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> String {
        self.replace(path, |aside| std::os::unix::fs::symlink(target, aside))
    }

    #[track_caller]
    fn replace(
        &self,
        path: impl AsRef<Path>,
        make: impl FnOnce(&Path) -> std::io::Result<()>,
    ) -> String {
        let path = self.path(path);
        let aside = Path::new(&path).with_file_name(".aside");
        self.dir(aside.parent().unwrap());
        make(&aside).unwrap();
        fs::rename(aside, &path).unwrap();
        path
    }

    /// Reads a text file.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {path}: {error}"),
        }
    }

    /// Whether anything, even a dangling link, is at `path`.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        fs::symlink_metadata(self.path(path)).is_ok()
    }

    /// The names in a directory, sorted. None if it is missing.
    pub fn names(&self, path: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.path(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|e| e.file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Mounts a tmpfs, with options such as `size=1m`. The test may leave it there.
    #[track_caller]
    pub fn tmpfs(&self, path: impl AsRef<Path>, options: &str) -> String {
        let (path, options) = (self.dir(path), std::ffi::CString::new(options).unwrap());
        rustix::mount::mount("test", &path, "tmpfs", MountFlags::empty(), &*options).unwrap();
        self.allow_mount(&path);
        path
    }

    /// Binds `source` at `target`, which must exist. The test may leave it there.
    #[track_caller]
    pub fn bind(&self, source: impl AsRef<Path>, target: impl AsRef<Path>) {
        rustix::mount::mount_bind(self.path(source), self.path(&target)).unwrap();
        self.allow_mount(target);
    }

    /// Unmounts the topmost mount at `path`.
    #[track_caller]
    pub fn unmount(&self, path: impl AsRef<Path>) {
        rustix::mount::unmount(self.path(path), UnmountFlags::empty()).unwrap();
    }

    /// Lets the test end with one more mount at `path`.
    pub fn allow_mount(&self, path: impl AsRef<Path>) {
        self.allowed.lock().unwrap().allow_mount(self.path(path));
    }

    /// Lets the test end with the cgroup at `path`, such as `/kubepods/pod1`, and with its
    /// parents, in any hierarchy.
    pub fn allow_cgroup(&self, path: &str) {
        self.allowed.lock().unwrap().allow_cgroup(path);
    }

    /// Requires that no mount, cgroup or process is left. Every test ends with this.
    #[track_caller]
    pub fn assert_clean(&self) {
        let allowed = self.allowed.lock().unwrap().clone();
        allowed.assert_nothing_more();
    }

    /// The mounts, cgroups and processes that [`Host::assert_clean`] would object to right now.
    pub fn leftovers(&self) -> Vec<String> {
        self.allowed.lock().unwrap().excess()
    }
}
