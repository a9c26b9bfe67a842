//! Images, made on the spot and written as OCI archives.

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::paths;

/// The media type of what [`Image::manifest`] returns.
pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// One layer. Entries are kept in order and their paths as given, sound or not. No parent is
/// implied, and everything is root's unless [`Layer::owner`] says otherwise.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Layer {
    entries: Vec<Entry>,
    gzip: bool,
}

#[derive(Clone, Debug)]
struct Entry {
    header: Header,
    /// PAX records: the path, a link's target and extended attributes.
    records: Vec<(String, Vec<u8>)>,
    data: Vec<u8>,
}

impl Layer {
    /// An empty, uncompressed layer.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a 0755 directory.
    pub fn dir(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, Vec::new()).mode(0o755)
    }

    /// Adds a 0644 file.
    pub fn file(self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.entry(EntryType::Regular, path, content.into())
    }

    /// Adds a 0755 copy of one of this machine's files.
    pub fn program(self, path: &str, from: impl AsRef<Path>) -> Self {
        let from = from.as_ref();
        let content = fs::read(from).unwrap_or_else(|e| panic!("{}: {e}", from.display()));
        self.file(path, content).mode(0o755)
    }

    /// Adds a 0755 shell script.
    pub fn script(self, path: &str, body: &str) -> Self {
        self.file(path, format!("#!/bin/sh\n{body}\n")).mode(0o755)
    }

    /// Adds a symbolic link.
    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, Vec::new()).mode(0o777).record("linkpath", target)
    }

    /// Adds a hard link to an earlier entry.
    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, Vec::new()).record("linkpath", target)
    }

    /// Adds a character device that anybody may open.
    pub fn device(self, path: &str, major: u32, minor: u32) -> Self {
        self.entry(EntryType::Char, path, Vec::new()).mode(0o666).change(|entry| {
            entry.header.set_device_major(major).unwrap();
            entry.header.set_device_minor(minor).unwrap();
        })
    }

    /// Hides what lower layers have at `path`.
    pub fn whiteout(self, path: &str) -> Self {
        let (parent, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        self.file(&format!("{parent}.wh.{name}"), "")
    }

    /// Hides what lower layers have in the directory at `path`.
    pub fn opaque(self, path: &str) -> Self {
        self.file(&format!("{path}/.wh..wh..opq"), "")
    }

    /// Adds a 0644 entry of any kind.
    pub fn entry(mut self, kind: EntryType, path: &str, data: Vec<u8>) -> Self {
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_size(data.len() as u64);
        header.set_mtime(1_600_000_000);
        self.entries.push(Entry { header, records: Vec::new(), data });
        self.mode(0o644).owner(0, 0).record("path", path)
    }

    /// Sets the last entry's permission bits.
    pub fn mode(self, mode: u32) -> Self {
        self.change(|entry| entry.header.set_mode(mode))
    }

    /// Sets the last entry's owner.
    pub fn owner(self, uid: u64, gid: u64) -> Self {
        self.change(|entry| {
            entry.header.set_uid(uid);
            entry.header.set_gid(gid);
        })
    }

    /// Gives the last entry an extended attribute.
    pub fn xattr(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.record(&format!("SCHILY.xattr.{name}"), value)
    }

    /// Compresses the layer.
    pub fn gzip(self) -> Self {
        Self { gzip: true, ..self }
    }

    /// A value goes in the header itself if it has a field there and fits, as `tar` would have it.
    fn record(self, key: &str, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.change(|entry| {
            let fields = entry.header.as_old_mut();
            match key {
                "path" if value.len() <= 100 => fields.name[..value.len()].copy_from_slice(value),
                "linkpath" if value.len() <= 100 => {
                    fields.linkname[..value.len()].copy_from_slice(value);
                }
                _ => entry.records.push((key.to_owned(), value.to_vec())),
            }
        })
    }

    fn change(mut self, change: impl FnOnce(&mut Entry)) -> Self {
        change(self.entries.last_mut().expect("the layer has no entry yet"));
        self
    }

    /// The layer as an uncompressed tar file.
    pub fn tar(&self) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for Entry { header, records, data } in &self.entries {
            let records = records.iter().map(|(key, value)| (key.as_str(), value.as_slice()));
            builder.append_pax_extensions(records).unwrap();
            let mut header = header.clone();
            header.set_cksum();
            builder.append(&header, data.as_slice()).unwrap();
        }
        builder.into_inner().unwrap()
    }
}

/// Content, as a registry or an archive holds it.
#[derive(Clone, Debug)]
pub struct Blob {
    /// Its media type.
    pub media_type: String,
    /// `sha256:...`.
    pub digest: String,
    /// Its bytes.
    pub data: Vec<u8>,
}

impl Blob {
    /// A blob with the right digest.
    pub fn new(media_type: &str, data: impl Into<Vec<u8>>) -> Self {
        let data = data.into();
        Self { media_type: media_type.to_owned(), digest: digest(&data), data }
    }

    /// How a manifest or an index refers to it.
    pub fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest, "size": self.data.len()})
    }
}

/// `sha256:` and the digest of `data`.
pub fn digest(data: &[u8]) -> String {
    let sum = ring::digest::digest(&ring::digest::SHA256, data);
    sum.as_ref().iter().fold("sha256:".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}

/// An image for this machine's architecture.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Image {
    layers: Vec<Blob>,
    diff_ids: Vec<String>,
    settings: serde_json::Map<String, Value>,
    name: Option<String>,
}

impl Image {
    /// An image with no layer and no command.
    pub fn new() -> Self {
        Self::default()
    }

    /// The default image: `/probe` as the entrypoint, Debian's static busybox in `/bin`, and the
    /// users `root`, `app` (1000, also in the group `extra`, 2000) and `nobody`.
    pub fn probe() -> Self {
        let layer =
            ["bin", "etc", "home", "root", "var"].into_iter().fold(Layer::new(), Layer::dir);
        let layer = layer
            .dir("tmp")
            .mode(0o1777)
            .file("etc/passwd", PASSWD)
            .file("etc/group", "root:x:0:\napp:x:1000:\nextra:x:2000:app\nnogroup:x:65534:\n")
            .program("probe", paths::probe())
            .program("bin/busybox", "/bin/busybox");
        let applets = APPLETS.split_whitespace();
        let layer =
            applets.fold(layer, |layer, name| layer.symlink(&format!("bin/{name}"), "busybox"));
        Self::new().layer(layer).entrypoint(&["/probe"]).config("Env", json!(["PATH=/bin"]))
    }

    /// Adds a layer on top.
    pub fn layer(self, layer: Layer) -> Self {
        let (tar, kind) = (layer.tar(), "application/vnd.oci.image.layer.v1.tar");
        if !layer.gzip {
            let blob = Blob::new(kind, tar);
            return self.raw_layer(blob.digest.clone(), blob);
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&tar).unwrap();
        self.raw_layer(digest(&tar), Blob::new(&format!("{kind}+gzip"), encoder.finish().unwrap()))
    }

    /// Adds any blob as a layer, with the digest that it is said to have when uncompressed.
    pub fn raw_layer(mut self, diff_id: String, blob: Blob) -> Self {
        self.diff_ids.push(diff_id);
        self.layers.push(blob);
        self
    }

    /// Sets the program and its fixed arguments.
    pub fn entrypoint(self, words: &[&str]) -> Self {
        self.config("Entrypoint", json!(words))
    }

    /// Sets the default arguments.
    pub fn cmd(self, words: &[&str]) -> Self {
        self.config("Cmd", json!(words))
    }

    /// Sets a key of the configuration, such as `User`, `Env`, `Volumes` or `StopSignal`.
    pub fn config(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(key.to_owned(), value.into());
        self
    }

    /// Records a name in the archive.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// The configuration. Its digest is the image's id.
    pub fn configuration(&self) -> Blob {
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let configuration = json!({
                   "architecture": architecture,
                   "os": "linux",
                   "config": self.settings,
                   "history": vec![json!({"created": "2020-01-01T00:00:00Z"}); self.layers.len()],
        "rootfs": {"type": "layers", "diff_ids": self.diff_ids},
               });
        Blob::new("application/vnd.oci.image.config.v1+json", configuration.to_string())
    }

    /// The layers, lowest first.
    pub fn layers(&self) -> &[Blob] {
        &self.layers
    }

    /// The manifest.
    pub fn manifest(&self) -> Blob {
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self.configuration().descriptor(),
            "layers": self.layers.iter().map(Blob::descriptor).collect::<Vec<_>>(),
        });
        Blob::new(MANIFEST_TYPE, manifest.to_string())
    }

    /// The OCI archive.
    pub fn archive(&self) -> Vec<u8> {
        let (manifest, configuration) = (self.manifest(), self.configuration());
        let mut entry = manifest.descriptor();
        if let Some(name) = &self.name {
            entry["annotations"] = json!({"org.opencontainers.image.ref.name": name});
        }
        let mut files = Layer::new()
            .file("oci-layout", json!({"imageLayoutVersion": "1.0.0"}).to_string())
            .file("index.json", json!({"schemaVersion": 2, "manifests": [entry]}).to_string());
        for blob in [&manifest, &configuration].into_iter().chain(&self.layers) {
            files = files.file(&format!("blobs/{}", blob.digest.replace(':', "/")), &*blob.data);
        }
        files.tar()
    }

    /// Writes the OCI archive.
    pub fn write(&self, path: impl AsRef<Path>) {
        fs::write(path, self.archive()).unwrap();
    }
}

const PASSWD: &str = "root:x:0:0::/root:/bin/sh\n\
    app:x:1000:1000::/home/app:/bin/sh\n\
    nobody:x:65534:65534::/:/bin/false\n";

/// Those that get a link. The shell finds the others without one.
const APPLETS: &str = "cat chmod cp date dd echo env false grep head hostname httpd id ip kill ln \
    ls mkdir mount mv nc printf ps pwd readlink rm seq sh sleep stat stty tail test touch true tty \
    umount wc wget yes";
