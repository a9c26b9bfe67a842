//! Tar archives, as [`Node`](super::node::Node)s.
//!
//! The `tar` crate reads and writes the fields of a header. The rest is here, because its reader
//! cuts PAX records at every line feed, which a file capability may hold; reads a long name of any
//! size into memory; and knows only the oldest form of sparse file.

mod pax;
mod read;
mod write;

pub(super) use read::{Entry, Reader};
pub(super) use write::Builder;

const BLOCK: usize = 512;

/// The bytes that follow `size` bytes of content, to fill the last block.
fn padding(size: u64) -> usize {
    (size.wrapping_neg() % BLOCK as u64) as usize
}
