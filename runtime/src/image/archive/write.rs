//! Writes an archive. The same nodes always give the same bytes.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::FileType;
use tar::{EntryType, Header};

use super::{BLOCK, padding, pax};
use crate::image::node::{Kind, Node};

/// After a regular file's header, the caller must write exactly its content to the stream.
pub(in crate::image) struct Builder<W> {
    pub(in crate::image) stream: W,
    padding: usize,
}

impl<W: Write> Builder<W> {
    pub(in crate::image) fn new(stream: W) -> Self {
        Self { stream, padding: 0 }
    }

    /// Writes the headers of `node`. A socket, which tar cannot hold, is left out.
    pub(in crate::image) fn begin(&mut self, node: &Node) -> io::Result<()> {
        let none = Path::new("");
        let (kind, size, link, device) = match &node.kind {
            Kind::File(size) => (EntryType::Regular, *size, none, 0),
            Kind::Directory => (EntryType::Directory, 0, none, 0),
            Kind::Symlink(target) => (EntryType::Symlink, 0, target.as_path(), 0),
            Kind::HardLink(target) => (EntryType::Link, 0, target.as_path(), 0),
            Kind::Special(FileType::CharacterDevice, device) => (EntryType::Char, 0, none, *device),
            Kind::Special(FileType::BlockDevice, device) => (EntryType::Block, 0, none, *device),
            Kind::Special(FileType::Fifo, _) => (EntryType::Fifo, 0, none, 0),
            Kind::Special(..) => return Ok(()),
        };
        let attributes = &node.attributes;
        let mut header = Header::new_ustar();
        header.set_mode(attributes.mode);
        header.set_uid(attributes.uid.into());
        header.set_gid(attributes.gid.into());
        header.set_mtime(attributes.modified.tv_sec.try_into().unwrap_or(0));
        header.set_device_major(rustix::fs::major(device))?;
        header.set_device_minor(rustix::fs::minor(device))?;

        let mut records = Vec::new();
        let path = if node.path == none { Path::new(".") } else { &node.path };
        let fields = header.as_old_mut();
        for (key, field, text) in
            [("path", &mut fields.name, path), ("linkpath", &mut fields.linkname, link)]
        {
            let text = text.as_os_str().as_bytes();
            field.iter_mut().zip(text).for_each(|(to, from)| *to = *from);
            if text.len() > field.len() {
                pax::write(&mut records, key.as_bytes(), text);
            }
        }
        for (name, value) in &attributes.xattrs {
            pax::write(&mut records, &[pax::XATTR, name.as_bytes()].concat(), value);
        }
        if !records.is_empty() {
            self.header(header.clone(), EntryType::XHeader, records.len() as u64)?;
            self.stream.write_all(&records)?;
        }
        self.header(header, kind, size)
    }

    fn header(&mut self, mut header: Header, kind: EntryType, size: u64) -> io::Result<()> {
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        self.stream.write_all(&[0; BLOCK][..self.padding])?;
        self.padding = padding(size);
        self.stream.write_all(header.as_bytes())
    }

    /// Writes the end mark.
    pub(in crate::image) fn finish(mut self) -> io::Result<()> {
        self.stream.write_all(&[0; 3 * BLOCK][..self.padding + 2 * BLOCK])?;
        self.stream.flush()
    }
}
