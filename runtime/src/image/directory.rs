//! A plain directory as a tar archive, with its owners, modes, links and extended attributes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::archive::{Builder, Entry, Reader};
use super::layer::Compression;
use super::node::{Attributes, Kind, Node};
use super::walk;
use super::writer::{self, Writer};
use crate::diagnostics::{Context, Error, Result, report};
use crate::linux;
use crate::linux::visit::{Next, Visited, visit};

/// Writes the archive of a directory, which a workload may be changing.
pub(crate) fn pack(top: BorrowedFd<'_>, to: impl Write) -> Result<()> {
    let mut archive = Builder::new(to);
    // The first name of each file that has several, by its device and its inode.
    let mut first_names: HashMap<(u64, u64), PathBuf> = HashMap::new();
    visit(top, &mut |found| {
        let mut node = match describe(found) {
            // It has been deleted since it was opened.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Next::Skip),
            node => node.context(|| "cannot read it")?,
        };
        if !found.metadata.is_dir() && found.metadata.nlink() > 1 {
            let inode = (found.metadata.dev(), found.metadata.ino());
            let first = first_names.entry(inode).or_insert_with(|| node.path.clone());
            if *first != node.path {
                node.kind = Kind::HardLink(first.clone());
            }
        }
        archive.begin(&node).context(|| "cannot write the archive")?;
        if let Kind::File(size) = node.kind {
            pack_content(found, size, &mut archive.stream).context(|| "cannot copy it")?;
        }
        Ok(Next::Enter)
    })?;
    archive.finish().context(|| "cannot write the archive")
}

fn describe(found: &Visited<'_>) -> io::Result<Node> {
    let kind = if found.metadata.is_symlink() {
        // Its name may be another file's by now.
        let text = rustix::fs::readlinkat(found.file, c"", Vec::new())?;
        Kind::Symlink(OsString::from_vec(text.into_bytes()).into())
    } else {
        Kind::of(found.place, found.metadata)?
    };
    let attributes = Attributes::of(found.place, found.metadata)?;
    Ok(Node { path: found.path.to_owned(), kind, attributes })
}

/// The header has promised `size` bytes, whatever has become of the file since.
fn pack_content(found: &Visited<'_>, size: u64, to: &mut impl Write) -> io::Result<()> {
    let copied = io::copy(&mut File::open(linux::path_of(found.file))?.take(size), to)?;
    if copied < size {
        report::warning(format_args!(
            "{:?} shrank while it was read, and ends in zeros",
            found.path
        ));
        io::copy(&mut io::repeat(0).take(size - copied), to)?;
    }
    Ok(())
}

/// Unpacks an archive, which may be compressed, into an empty directory that nobody else can reach.
pub(crate) fn unpack(from: impl Read, top: &Path) -> Result<()> {
    let (compression, stream) = Compression::sniff(from).context(|| "cannot read it")?;
    let mut reader = Reader::new(compression.decoder(stream)?);
    let mut writer = Writer::new(top)?;
    while let Some(entry) = reader.next()? {
        add(&mut writer, &entry, &mut reader.stream)
            .context(|| format!("{:?}", entry.node.path))?;
    }
    // Without the end mark, a backup that was cut between two files would pass for a whole one.
    if reader.framing.len() < 512 {
        return Err(Error::invalid("the archive is truncated: it has no end mark"));
    }
    // A compressed stream has its checksum at its end.
    io::copy(&mut reader.stream, &mut io::sink()).context(|| "cannot read its end")?;
    writer.finish().map(drop)
}

fn add(writer: &mut Writer, entry: &Entry, content: &mut impl Read) -> Result<()> {
    let node = &entry.node;
    let Some((parent, name)) = walk::split(&node.path) else {
        return writer.set_attributes(&node.path, &Kind::Directory, &node.attributes);
    };
    let real = writer.enter(parent)?.join(name);
    let kind = match &node.kind {
        Kind::HardLink(target) => Kind::HardLink(writer.locate(target)?),
        other => other.clone(),
    };
    match writer.make(name, &kind) {
        Err(Errno::EXIST) if kind == Kind::Directory && writer.is_directory(&real) => {}
        Err(Errno::EXIST) => return Err(Error::invalid("the archive has it twice")),
        Err(errno) => return Err(Error::from_errno(errno)),
        Ok(None) => {}
        Ok(Some(file)) => {
            // The archive has a sparse file's holes as zeros, which could fill the disk.
            let is_hole = |piece: &[u8]| piece.iter().all(|byte| *byte == 0);
            entry.write_content(content, &file, &mut vec![0; 64 << 10], is_hole)?;
            writer::set_file_attributes(&file, &node.attributes)?;
        }
    }
    writer.set_attributes(&real, &kind, &node.attributes)
}
