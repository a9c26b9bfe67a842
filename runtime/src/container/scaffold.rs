//! The mount points that an image lacks, as one more layer beneath it.
//!
//! Making them in each run's upper directory and deleting them again is a third of a start on a disk
//! that discards. A scaffold is a cache, shared by every container that needs the same ones. Whatever
//! it fails to supply is made as usual.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::plan::Point;
use crate::state;

/// A scaffold, which `gc` leaves alone while this exists.
#[derive(Debug)]
pub(crate) struct Scaffold {
    pub(super) path: PathBuf,
    _lock: File,
}

impl Scaffold {
    /// The one for `points` in the directory `cache`.
    pub(crate) fn of(points: &[(PathBuf, Point)], cache: &Path) -> Option<Self> {
        let mut key = Vec::new();
        for (place, point) in points {
            key.extend([place.as_os_str().as_bytes(), &[0, *point as u8]].concat());
        }
        let path = cache.join(state::hashed_name(&key));
        let lock = File::open(&path)
            .or_else(|_| (build(points, cache, &path), File::open(&path)).1)
            .ok()?;
        lock.lock_shared().ok()?;
        (lock.metadata().ok()?.nlink() > 0).then_some(Self { path, _lock: lock })
    }
}

fn build(points: &[(PathBuf, Point)], cache: &Path, to: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(cache)?;
    let aside = tempfile::tempdir_in(cache)?;
    // Otherwise `gc` could empty it in part, and leave it to be renamed.
    let lock = File::open(aside.path())?;
    lock.lock_shared()?;
    for (place, point) in points {
        let path: PathBuf = aside.path().iter().chain(place.iter().skip(1)).collect();
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        match point {
            Point::Directory => fs::create_dir_all(path)?,
            Point::File => drop(File::create_new(path)?),
            Point::MountTable => std::os::unix::fs::symlink("/proc/self/mounts", path)?,
        }
    }
    fs::rename(aside.path(), to)
}
