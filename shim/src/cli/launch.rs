//! The step that `run`, `play` and the wrappers all end in.

use std::process::ExitCode;

use podrun_runtime::image::Image;
use podrun_runtime::spec::{Container, Origin, Pod};
use podrun_runtime::{Error, ErrorKind, Result, RunOptions};

use super::{Installation, dry_run, image, output};

/// Adds to a pod what only its images can tell. An image is `None` only in a dry run.
pub(crate) type Complete = Box<dyn FnOnce(&mut Pod, &[Option<&Image>]) -> Result<()>>;

/// A pod whose images have not been looked at yet.
pub(crate) struct Request {
    pub(crate) pod: Pod,
    /// How to get each container's image, in order. A missing entry is the default.
    pub(crate) pulls: Vec<image::Pull>,
    pub(crate) complete: Option<Complete>,
    /// Makes the changes to the host that the pod needs, once it has passed its checks.
    pub(crate) prepare_host: Option<Box<dyn FnOnce() -> Result<()>>>,
}

/// How pods are started.
#[derive(Debug, Default)]
pub(crate) struct Mode {
    /// Prints each pod's UUID and returns, instead of staying in the foreground.
    pub(crate) detach: bool,
    pub(crate) options: RunOptions,
}

impl Request {
    /// A pod that is complete, and whose images are pulled if they are missing.
    pub(crate) fn new(pod: Pod) -> Self {
        Self { pod, pulls: Vec::new(), complete: None, prepare_host: None }
    }

    /// Gets the images, and completes the pod with them.
    pub(crate) fn resolve(self, installation: &Installation) -> Result<(Pod, Vec<Image>)> {
        installation.runtime.check(&self.pod)?;
        self.fetch(installation)
    }

    /// Its images, if none needs a pull.
    fn stored_images(&self, installation: &Installation) -> Option<Vec<Image>> {
        let store = installation.runtime.images().ok()?;
        let stored = |container: &Container| store.peek(&container.image).ok()?;
        let is_content = self.pulls.iter().all(|pull| pull.policy != image::PullPolicy::Update);
        is_content.then(|| self.pod.containers.iter().map(stored).collect())?
    }

    fn fetch(mut self, installation: &Installation) -> Result<(Pod, Vec<Image>)> {
        self.pulls.resize_with(self.pod.containers.len(), Default::default);
        let images = (self.pod.containers.iter().zip(&self.pulls))
            .map(|(container, pull)| image::get(installation, &container.image, pull))
            .collect::<Result<Vec<_>>>()?;
        self.with(images)
    }

    fn with(mut self, images: Vec<Image>) -> Result<(Pod, Vec<Image>)> {
        if let Some(complete) = self.complete {
            complete(&mut self.pod, &images.iter().map(Some).collect::<Vec<_>>())?;
        }
        self.prepare_host.map_or(Ok(()), |prepare| prepare())?;
        Ok((self.pod, images))
    }
}

/// Shows the pods if this is a dry run, and otherwise starts them. None starts unless all pass
/// their checks and have their images.
pub(crate) fn launch(
    installation: &Installation,
    requests: Vec<Request>,
    mode: Mode,
) -> Result<ExitCode> {
    if let Some(format) = installation.dry_run {
        return dry_run::show(installation, requests, format);
    }
    let runtime = &installation.runtime;
    let pods = ready(installation, requests)?;
    if mode.detach {
        if pods.len() > 1 {
            pods.iter().try_for_each(|(pod, images)| runtime.verify(pod, images))?;
        }
        for (pod, images) in pods {
            output::print(&runtime.spawn(pod, &images, mode.options.clone())?.record().id)?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    match <[_; 1]>::try_from(pods) {
        Ok([(pod, images)]) => Err(runtime.run(pod, &images, mode.options)),
        Err(pods) => runtime.run_all(&pods, &mode.options).map(ExitCode::from),
    }
}

/// Gets the images of all the pods, but only once each has passed the checks that need none.
fn ready(
    installation: &Installation,
    mut requests: Vec<Request>,
) -> Result<Vec<(Pod, Vec<Image>)>> {
    // With nothing to pull, to prepare or to list, the checks are left to the start, which makes them anyway.
    if let [only] = &requests[..]
        && only.pod.origin == Origin::Run
        && only.prepare_host.is_none()
        && let Some(images) = only.stored_images(installation)
    {
        return requests.remove(0).with(images).map(|pod| vec![pod]);
    }
    let runtime = &installation.runtime;
    for Request { pod, .. } in &requests {
        // A kubelet lists a pod whose host path is missing, and so does podrun. If even that cannot be
        // done, the first error is still the one to tell.
        let is_listed =
            |error: &Error| pod.origin == Origin::Manifest && error.kind() == ErrorKind::NotFound;
        runtime.check(pod).inspect_err(|error| {
            _ = is_listed(error).then(|| runtime.record_failure(pod, error))
        })?;
    }
    requests.into_iter().map(|request| request.fetch(installation)).collect()
}
