//! Containers' logs, in the CRI's format.

use crate::error::Result;

/// One of a container's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, or the terminal.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Reads a log back as the bytes that the container wrote, across rotations.
#[derive(Debug)]
pub struct Reader {}

impl Reader {
    /// The next piece of output, or `None` if there is no more for now.
    pub fn read(&mut self) -> Result<Option<(Stream, &[u8])>> {
        unimplemented!()
    }
}
