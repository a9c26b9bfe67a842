//! `podrun fetch` and `podrun image`.

mod listing;

use std::fs;
use std::io::{BufWriter, IsTerminal};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use podrun_runtime::image::{Image, Reference, Scope, Store};
use podrun_runtime::{Context, Error, ErrorKind, Result, report};

use self::listing::List;
pub(super) use self::listing::short_id;
use super::for_each;
use crate::cli::image::{Pull, PullPolicy, Reporter, get};
use crate::cli::output::{self, Format};
use crate::cli::{Installation, duration};

/// Pull images, and print their ids
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun fetch registry.k8s.io/etcd:3.5.21-0")]
pub(crate) struct Fetch {
    /// A name in a registry, a file, a directory or a URL
    #[arg(value_name = "IMAGE", required = true)]
    images: Vec<String>,
    /// Print whole ids
    #[arg(long)]
    full: bool,
    /// When to ask the registry: new, update or never
    #[arg(long, value_name = "POLICY", default_value = "update")]
    pull_policy: PullPolicy,
    #[arg(long, hide = true)]
    no_store: bool,
    #[arg(long, hide = true, conflicts_with = "no_store")]
    store_only: bool,
    #[arg(long, hide = true)]
    signature: Option<String>,
}

/// Manage stored images
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  podrun image import app.tar --name example.com/app:1")]
pub(crate) enum Command {
    /// Store the images in an archive or a directory, and print their ids
    #[command(after_help = "Example:\n  docker save app:1 | podrun image import -")]
    Import {
        /// An OCI layout, `docker save` output, an ACI or a root file system; - for standard input
        #[arg(value_name = "FILE|DIR")]
        path: PathBuf,
        /// The name to store it under, instead of its own
        #[arg(long, value_name = "REF")]
        name: Option<Reference>,
    },
    List(List),
    /// Remove images. Of an image with several tags, only the tag that is given goes
    #[command(after_help = "Example:\n  podrun image rm example.com/app:1")]
    Rm {
        /// A name or an id
        #[arg(value_name = "IMAGE", required = true)]
        images: Vec<String>,
    },
    /// Remove the images that nothing has used lately
    #[command(after_help = "Example:\n  podrun image gc --grace-period=72h")]
    Gc {
        /// How long an image stays after its last use
        #[arg(long, value_name = "TIME", default_value = "24h", value_parser = duration::parse)]
        grace_period: Duration,
    },
    /// Write an image as an OCI archive
    #[command(after_help = "Example:\n  podrun image export example.com/app:1 app.tar")]
    Export {
        /// A name or an id
        image: String,
        /// The archive; - for standard output
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        overwrite: bool,
    },
    /// Write an image's files to DIR/rootfs, and its manifest to DIR/manifest
    #[command(visible_alias = "render")]
    #[command(after_help = "Example:\n  podrun image extract --rootfs-only example.com/app:1 root")]
    Extract {
        /// A name or an id
        image: String,
        /// A directory that is new or empty
        dir: PathBuf,
        /// Write only the files, to DIR itself
        #[arg(long)]
        rootfs_only: bool,
    },
    /// Check that stored files are what was unpacked
    #[command(after_help = "Example:\n  podrun image verify")]
    Verify {
        /// A name or an id [default: every image]
        #[arg(value_name = "IMAGE")]
        images: Vec<String>,
    },
    /// Print an image's manifest
    #[command(after_help = "Example:\n  podrun image cat-manifest example.com/app:1")]
    CatManifest {
        /// A name or an id
        image: String,
        /// Indent it; with =false it is printed byte for byte
        #[arg(long, value_name = "BOOL", default_value = "true", default_missing_value = "true")]
        #[arg(num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
        pretty_print: bool,
    },
}

impl Fetch {
    pub(crate) fn run(self, installation: &Installation) -> Result<ExitCode> {
        if self.signature.is_some() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "--signature: podrun checks no signatures",
            )
            .with_help("name the image by its digest"));
        }
        installation.refuse_dry_run("fetch")?;
        let policy = match (self.no_store, self.store_only) {
            (true, _) => PullPolicy::Update,
            (_, true) => PullPolicy::Never,
            _ => self.pull_policy,
        };
        for_each(&self.images, |name| {
            let image = get(installation, name, &Pull { policy, ..Pull::default() })?;
            output::print(if self.full { image.id() } else { short_id(image.id()) })
        })
    }
}

impl Command {
    pub(crate) fn run(self, installation: &Installation) -> Result<ExitCode> {
        if !matches!(self, Self::List(_) | Self::Verify { .. } | Self::CatManifest { .. }) {
            installation.refuse_dry_run("this command")?;
        }
        let runtime = &installation.runtime;
        let store = &runtime.images()?;
        match self {
            Self::Import { path, name } => {
                path.metadata()
                    .map(drop)
                    .or_else(|error| if path == *"-" { Ok(()) } else { Err(error) })
                    .context(|| format!("cannot open {}", path.display()))?;
                runtime.create()?;
                let images = import(store, &path, name.as_ref()).context(|| path.display())?;
                images.iter().try_for_each(|image| output::print(image.id()))?;
            }
            Self::List(list) => list.print(store)?,
            Self::Rm { images } => {
                return for_each(&images, |name| {
                    let id = store.remove(name, Scope::Name, || runtime.images_in_use())?;
                    output::print(format_args!(
                        "successfully removed image: {:?}",
                        id.ok_or_else(|| absent(name))?
                    ))
                });
            }
            Self::Gc { grace_period } => {
                let removed = store.collect(grace_period, || runtime.images_in_use())?;
                removed.iter().try_for_each(|id| {
                    output::print(format_args!("successfully removed image: {id:?}"))
                })?;
            }
            Self::Export { image, file, overwrite } => export(store, &image, &file, overwrite)?,
            Self::Extract { image, dir, rootfs_only } => extract(store, &image, &dir, rootfs_only)?,
            Self::Verify { mut images } => {
                if images.is_empty() {
                    images = store.list()?.into_iter().map(|summary| summary.id).collect();
                }
                return for_each(&images, |name| {
                    store.verify(name)?;
                    output::print(format_args!("successfully verified image: {name:?}"))
                });
            }
            Self::CatManifest { image, pretty_print: false } => {
                output::write(&store.raw_manifest(&image)?)?
            }
            Self::CatManifest { image, .. } => {
                let manifest =
                    serde_json::from_slice::<serde_json::Value>(&store.raw_manifest(&image)?);
                Format::JsonPretty.json(&manifest.context(|| "its manifest")?)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn absent(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("the image {name} is not stored"))
        .with_help("see `podrun image list`")
}

fn import(store: &Store, path: &Path, name: Option<&Reference>) -> Result<Vec<Image>> {
    let reporter = Reporter::new(&path.to_string_lossy(), false);
    let images = match path == Path::new("-") {
        true => store.import_stream(std::io::stdin().lock(), name, &|it| reporter.show(it))?,
        false => store.import(path, name, &|it| reporter.show(it))?,
    };
    for image in images.iter().filter(|_| name.is_none()) {
        if store
            .describe(image.id())?
            .is_some_and(|it| it.tags.is_empty() && it.repo_digests.is_empty())
        {
            report::note("the image has no name: use its id, or import it with --name");
        }
    }
    Ok(images)
}

fn export(store: &Store, image: &str, file: &Path, overwrite: bool) -> Result<()> {
    if file == Path::new("-") {
        return match std::io::stdout().is_terminal() {
            true => Err(Error::invalid("refusing to write an archive to a terminal")),
            false => store.export(image, BufWriter::new(std::io::stdout().lock())),
        };
    }
    if file.symlink_metadata().is_ok_and(|found| !overwrite || !found.is_file()) {
        return Err(Error::new(ErrorKind::Exists, format!("{} exists", file.display()))
            .with_help("--overwrite replaces a regular file, and - is standard output"));
    }
    let failed = || format!("cannot write {}", file.display());
    let path = std::path::absolute(file).context(failed)?;
    let aside = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).context(failed)?;
    store.export(image, BufWriter::new(aside.as_file()))?;
    aside.as_file().sync_all().context(failed)?;
    aside.persist(&path).map(drop).context(failed)
}

fn extract(store: &Store, name: &str, dir: &Path, rootfs_only: bool) -> Result<()> {
    let image = store.find(name)?.ok_or_else(|| absent(name))?;
    if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::new(ErrorKind::Exists, format!("{} is not empty", dir.display()))
            .with_help("name a new directory: podrun deletes none of yours"));
    }
    let root = if rootfs_only { dir.to_owned() } else { dir.join("rootfs") };
    let failed = || format!("cannot write to {}", dir.display());
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&root).context(failed)?;
    if !rootfs_only {
        fs::write(dir.join("manifest"), store.raw_manifest(name)?).context(failed)?;
    }
    image.copy_tree(Path::new("/"), &root)
}
