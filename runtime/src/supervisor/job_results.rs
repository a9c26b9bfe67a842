//! Acts on the result of each job, and starts those jobs that have no file of their own.

use std::rc::Rc;

use super::app::{Caches, STORE_TIMEOUT};
use super::client::ClientId;
use super::control::Creation;
use super::job::{Job, JobResult, Purpose};
use super::running::{Supervisor, Surroundings};
use crate::diagnostics::{Context, Deadline, Error, ErrorKind, Result, report, timing};
use crate::image::Image;
use crate::plan::{ContainerPlan, resources};
use crate::spec::{Name, Resources};
use crate::state::record::ContainerRecord;

impl Supervisor<'_> {
    /// Acts on every job that is done.
    pub(super) fn advance_jobs(&mut self) {
        for mut job in std::mem::take(&mut self.jobs) {
            match job.result() {
                Some(result) => self.finish_job(job, result),
                None => self.jobs.push(job),
            }
        }
    }

    fn finish_job(&mut self, job: Job, result: JobResult) {
        if matches!(job.purpose, Purpose::DeviceHooks { .. }) && result.is_failure() {
            job.process().kill_with_group();
        }
        match job.purpose {
            Purpose::JoinNetworks => self.networks_joined(result),
            Purpose::Create { client, image, is_for_debugging } => {
                match result.get().and_then(|plan| self.add_planned_container(plan, image)) {
                    Ok(()) if is_for_debugging => self.start_debug_container(client),
                    created => self.answer_job(client, created),
                }
            }
            Purpose::PublishServices { is_ready } => {
                self.services_published(is_ready, result.get());
            }
            Purpose::KeepVersion { client } => self.version_kept(client, result.get()),
            Purpose::Limit { client, name, resources } => {
                let limited = result.get().and_then(|()| self.record_limits(&name, *resources));
                self.answer_job(client, limited);
            }
            Purpose::ReopenLog { client, name } => {
                let reopened = self.log_reopened(&name, result);
                self.answer_job(client, reopened);
            }
            Purpose::DeviceHooks { name, stage, pid } => {
                self.device_hooks_ended(&name, stage, pid, result.get());
            }
            Purpose::MeasureVolumes => self.volumes_measured(result),
            Purpose::FlushRecord => {
                result.get().context(|| "flushing the record").unwrap_or_else(report::warning);
            }
            Purpose::DeleteUpper(name) => {
                let action = || format!("container {name}: deleting what it wrote");
                result.get().context(action).unwrap_or_else(report::warning);
            }
        }
    }

    /// Gives up the jobs of a client that has gone.
    pub(super) fn cancel_jobs_of(&mut self, client: ClientId) {
        // Limits that were set in part have to reach the record, so that job goes on.
        let is_cancelled = |job: &mut Job| {
            job.purpose.client() == Some(client) && !matches!(job.purpose, Purpose::Limit { .. })
        };
        for job in self.jobs.extract_if(.., is_cancelled) {
            job.process().kill_with_group();
        }
    }

    pub(super) fn join_networks(&mut self) -> Result<()> {
        let keep = self.sandbox.namespaces.descriptors();
        let job = Job::start(Purpose::JoinNetworks, &keep, || self.sandbox.join_networks())?;
        self.jobs.push(job);
        Ok(())
    }

    fn networks_joined(&mut self, result: JobResult) {
        timing::phase("networks");
        match result.get() {
            Ok(attachments) => {
                self.sandbox.attachments = attachments;
                self.begin();
            }
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                self.outcome = Some(Err(error.about("joining its networks")));
            }
            Err(error) => self.outcome = Some(Err(error)),
        }
    }

    /// Begins to check and plan a container that `client` asks for.
    pub(super) fn plan_container(
        &mut self,
        client: ClientId,
        creation: Creation,
        is_for_debugging: bool,
    ) -> Result<()> {
        let Creation { container, image: image_id, options } = creation;
        self.require_free_name(&container.name)?;
        let Surroundings { data, planner, .. } = self.surroundings;
        let store = data.images();
        let missing = format!("the image {image_id} is not stored");
        let image = store.within(&Deadline::after(STORE_TIMEOUT)).peek(&image_id)?;
        let image = Rc::new(image.ok_or_else(|| Error::new(ErrorKind::NotFound, missing))?);
        let purpose = Purpose::Create { client, image: Rc::clone(&image), is_for_debugging };
        let job = Job::start(purpose, &[], || {
            let history = &self.link_history;
            let plan = planner.plan_late_container(
                &self.sandbox.plan,
                history,
                *container,
                options,
                &image,
                &store,
            )?;
            // So the supervisor finds the filter compiled, and only has to read it.
            Caches::of(&plan, data)?;
            Ok(plan)
        })?;
        self.jobs.push(job);
        Ok(())
    }

    fn add_planned_container(&mut self, plan: ContainerPlan, image: Rc<Image>) -> Result<()> {
        self.require_free_name(&plan.container.name)?;
        self.require_not_stopping()?;
        let mut record = ContainerRecord::of(&plan.container, image.id());
        record.set_options(&plan.options);
        self.add_app(plan, image)?;
        if let Some(app) = self.apps.last() {
            record.credentials = app.credentials();
        }
        self.recorder.pod_mut().containers.push(record);
        Ok(())
    }

    fn require_free_name(&self, name: &Name) -> Result<()> {
        if self.index_of(name).is_ok() {
            return Err(Error::new(ErrorKind::Exists, format!("the pod has a container {name}")));
        }
        Ok(())
    }

    /// Begins to change those limits of a container that are set in `changes`.
    pub(super) fn change_limits(
        &mut self,
        client: ClientId,
        name: Name,
        changes: Resources,
    ) -> Result<()> {
        let app = &self.apps[self.index_of(&name)?];
        self.surroundings.planner.policy.admit_resources(&self.sandbox.plan.spec, &changes)?;
        let limits = resources::to_oci(&changes);
        let has_cgroup = app.has_cgroup();
        let purpose = Purpose::Limit { client, name, resources: Box::new(changes) };
        let job = Job::start(purpose, &[], || {
            if has_cgroup {
                app.cgroup.limit(&limits)?;
            }
            Ok(())
        })?;
        self.jobs.push(job);
        Ok(())
    }

    fn record_limits(&mut self, name: &Name, changes: Resources) -> Result<()> {
        let index = self.index_of(name)?;
        let plan = &mut self.apps[index].plan;
        plan.update_resources(changes);
        self.recorder.container_mut(index).resources = plan.container.resources.clone();
        Ok(())
    }

    pub(super) fn reopen_log(&mut self, client: ClientId, name: Name) -> Result<()> {
        let app = &self.apps[self.index_of(&name)?];
        app.require_run()?;
        let job = Job::start_opening(Purpose::ReopenLog { client, name }, || app.log.open_given())?;
        self.jobs.push(job);
        Ok(())
    }

    fn log_reopened(&mut self, name: &Name, result: JobResult) -> Result<()> {
        let index = self.index_of(name)?;
        if let Some(file) = result.file()? {
            self.apps[index].log.switch_to(file);
        }
        Ok(())
    }

    /// Begins to flush the record, if it needs that. Returns false if the last flush is still under way.
    pub(super) fn flush_record(&mut self) -> bool {
        // After a power cut, the record of a pod with `--rm` is wanted only to give its addresses back.
        if self.surroundings.request.remove && self.sandbox.plan.network.is_none() {
            return true;
        }
        if self.jobs.iter().any(|job| matches!(job.purpose, Purpose::FlushRecord)) {
            return false;
        }
        match Job::start(Purpose::FlushRecord, &[], || self.recorder.flush()) {
            Ok(job) => self.jobs.push(job),
            Err(error) => report::warning(error.about("flushing the record")),
        }
        true
    }
}
