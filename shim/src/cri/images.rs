//! The calls about images. The store is the one that the command line uses.

use std::collections::HashMap;

use k8s_cri::v1;
use podrun_runtime::image::{Credentials, Image, Locator, Scope, Summary};
use podrun_runtime::{Context, Error, ErrorKind, Result};

use super::describe;
use super::node::Node;
use crate::cli::image::{self, Pull, PullPolicy};

const FIELD: &str = "image.image";

impl Node {
    /// The kubelet has applied the pod's pull policy, so this always asks the registry.
    pub(super) fn pull_image(&self, request: v1::PullImageRequest) -> Result<String> {
        let name = name(request.image)?;
        let credentials = credentials(request.auth.unwrap_or_default())?;
        let pull = Pull { policy: PullPolicy::Update, credentials, ..Pull::default() };
        Ok(image::get(&self.installation, &name, &pull)?.id().to_owned())
    }

    /// An image to create a container from.
    pub(super) fn stored_image(&self, name: &str) -> Result<(Image, Summary)> {
        let (name, store) = (checked(name)?, self.runtime().images()?);
        store.find(&name)?.zip(store.describe(&name)?).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("image {name:?} not found"))
                .with_help("pull it first")
        })
    }

    pub(super) fn image_status(
        &self,
        request: v1::ImageStatusRequest,
    ) -> Result<v1::ImageStatusResponse> {
        let store = self.runtime().images()?;
        let Some(summary) = store.describe(&name(request.image)?)? else {
            return Ok(v1::ImageStatusResponse::default());
        };
        let mut info = HashMap::new();
        if request.verbose {
            let config: serde_json::Value = serde_json::from_slice(&store.raw_config(&summary.id)?)
                .context(|| "cannot read the image's configuration")?;
            info = describe::info("info", &serde_json::json!({"imageSpec": config}));
        }
        Ok(v1::ImageStatusResponse { image: Some(describe(summary)), info })
    }

    pub(super) fn list_images(&self, filter: Option<v1::ImageSpec>) -> Result<Vec<v1::Image>> {
        let store = self.runtime().images()?;
        let summaries = match filter.filter(|spec| !spec.image.is_empty()) {
            Some(spec) => {
                let name = checked(&spec.image).context(|| "filter.image.image")?;
                store.describe(&name)?.into_iter().collect()
            }
            None => store.list()?,
        };
        Ok(summaries.into_iter().map(describe).collect())
    }

    /// All of its names go at once. Its files stay for as long as a container needs them.
    pub(super) fn remove_image(&self, spec: Option<v1::ImageSpec>) -> Result<()> {
        let runtime = self.runtime();
        runtime.images()?.remove(&name(spec)?, Scope::Image, || runtime.images_in_use()).map(drop)
    }

    pub(super) fn image_filesystem(&self) -> Result<v1::ImageFsInfoResponse> {
        let usage = self.runtime().images()?.usage()?;
        let filesystems = vec![self.filesystem(usage.bytes, usage.inodes)];
        Ok(v1::ImageFsInfoResponse {
            container_filesystems: filesystems.clone(),
            image_filesystems: filesystems,
        })
    }
}

fn name(spec: Option<v1::ImageSpec>) -> Result<String> {
    checked(&spec.unwrap_or_default().image).context(|| FIELD)
}

/// Whoever can write a pod's manifest chooses this text, so it must not name a host file or a URL,
/// as it could on the command line.
fn checked(name: &str) -> Result<String> {
    match name.parse()? {
        Locator::Id(_) | Locator::Registry(_) => Ok(name.to_owned()),
        Locator::File(_) | Locator::Url(_) => {
            Err(Error::invalid(format!("{name:?} is no image reference"))
                .with_help("store a file with `podrun image import`"))
        }
    }
}

/// The generated `Debug` of `auth` prints its secrets, so it must never reach a message.
fn credentials(auth: v1::AuthConfig) -> Result<Option<Credentials>> {
    let v1::AuthConfig { username, password, auth, identity_token, registry_token, .. } = auth;
    Ok(if !registry_token.is_empty() {
        Some(Credentials::Bearer(registry_token))
    } else if !identity_token.is_empty() {
        Some(Credentials::IdentityToken(identity_token))
    } else if !username.is_empty() || !password.is_empty() {
        Some(Credentials::Password { user: username, password })
    } else if !auth.is_empty() {
        Some(Credentials::from_base64(&auth).context(|| "auth.auth")?)
    } else {
        None
    })
}

fn describe(summary: Summary) -> v1::Image {
    let user = summary.config.user.split(':').next().unwrap_or_default();
    let uid = user.parse().ok().map(|value| v1::Int64Value { value });
    v1::Image {
        username: if uid.is_some() { String::new() } else { user.to_owned() },
        uid,
        id: summary.id,
        repo_tags: summary.tags,
        repo_digests: summary.repo_digests,
        size: summary.size,
        spec: None,
        pinned: false,
    }
}
