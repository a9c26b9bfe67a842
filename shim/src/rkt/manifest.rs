//! `--pod-manifest`: an appc pod manifest, read as the flags that would say the same.

use std::collections::BTreeMap;

use podrun_runtime::image::{Config, ExposedPort, MountPoint};
use podrun_runtime::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::line::{App, Line};
use super::value::volume::{MountFlag, VolumeFlag};
use super::value::{name, port};
use super::word::{Word, cite};
use crate::cli::Installation;
use crate::text;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Manifest {
    ac_kind: String,
    #[serde(rename = "acVersion")]
    _version: String,
    apps: Vec<PodApp>,
    volumes: Vec<Map<String, Value>>,
    isolators: Vec<Isolator>,
    ports: Vec<PodPort>,
    annotations: Vec<Pair>,
    user_annotations: BTreeMap<String, String>,
    user_labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PodApp {
    name: String,
    image: ImageName,
    app: Option<Process>,
    #[serde(rename = "readOnlyRootFS")]
    read_only_root: bool,
    mounts: Vec<AppMount>,
    annotations: Vec<Pair>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ImageName {
    name: String,
    id: String,
    labels: Vec<Pair>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Process {
    exec: Vec<String>,
    user: String,
    group: String,
    #[serde(rename = "supplementaryGIDs")]
    groups: Vec<u32>,
    event_handlers: Vec<Value>,
    working_directory: String,
    environment: Vec<Pair>,
    isolators: Vec<Isolator>,
    mount_points: Vec<AppMountPoint>,
    ports: Vec<AppPort>,
    user_annotations: BTreeMap<String, String>,
    user_labels: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pair {
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Isolator {
    name: String,
    value: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AppMount {
    volume: String,
    path: String,
    app_volume: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AppMountPoint {
    name: String,
    path: String,
    #[serde(default)]
    read_only: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AppPort {
    name: String,
    protocol: String,
    port: u16,
    #[serde(default)]
    count: u16,
    /// The supervisor passes on whatever sockets systemd gives it, marked or not.
    #[serde(default, rename = "socketActivated")]
    _socket_activated: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PodPort {
    name: String,
    host_port: u16,
    #[serde(default, rename = "hostIP")]
    host_ip: String,
    pod_port: Option<AppPort>,
}

impl Line {
    /// Adds the apps, volumes and ports of the pod manifest, if there is one.
    pub(super) fn read_manifest(&mut self, installation: &Installation) -> Result<()> {
        let Some(path) = self.manifest.take() else { return Ok(()) };
        if let Some(app) = self.apps.first() {
            return Err(Error::invalid("an image does not go with --pod-manifest")
                .about(cite(&app.spec.image, app.origin)));
        }
        let text = text::read(&path).map_err(|error| error.about("--pod-manifest"))?;
        let store = installation.runtime.images().ok();
        let stored = |id: &str| store.as_ref().is_some_and(|s| matches!(s.find(id), Ok(Some(_))));
        self.add_manifest(&text, stored).map_err(|error| error.about(path.display()))
    }

    pub(super) fn add_manifest(&mut self, text: &str, stored: impl Fn(&str) -> bool) -> Result<()> {
        let manifest = parse(text)?;
        if let Some(isolator) = manifest.isolators.first() {
            return Err(unsupported(format!("the pod's isolator {}", isolator.name))
                .with_help("give it to each app"));
        }
        let notes = manifest.user_annotations.len() + manifest.user_labels.len();
        if notes + manifest.annotations.len() > 0 {
            self.notes.push("the pod's own annotations and labels have no effect".into());
        }
        for (at, fields) in manifest.volumes.iter().enumerate() {
            let name = fields.get("name").map(scalar).unwrap_or_default();
            self.add_volume(&name, fields).map_err(|e| e.about(format_args!("volumes[{at}]")))?;
        }
        for (at, app) in manifest.apps.into_iter().enumerate() {
            self.add_pod_app(app, &stored).map_err(|e| e.about(format_args!("apps[{at}]")))?;
        }
        for port in manifest.ports {
            let own = port.pod_port.map(exposed).transpose()?;
            let name = own.map_or(port.name, |own| format!("{}-{:?}", own.port, own.protocol));
            let ip = if port.host_ip.is_empty() { "0.0.0.0" } else { &port.host_ip };
            self.imply("port", &format!("{name}:{ip}:{}", port.host_port), None)?;
        }
        Ok(())
    }

    fn add_volume(&mut self, name: &str, fields: &Map<String, Value>) -> Result<()> {
        let fields = fields.iter().filter(|(key, _)| *key != "name");
        let fields: Vec<_> = fields.map(|(key, value)| (key.as_str(), scalar(value))).collect();
        let fields = fields.iter().map(|(key, value)| (*key, value.as_str())).collect();
        self.volumes.push(VolumeFlag::from_fields(name, fields, None)?);
        Ok(())
    }

    fn add_pod_app(&mut self, app: PodApp, stored: impl Fn(&str) -> bool) -> Result<()> {
        let image = self.image_name(app.image, stored);
        self.add_app(Word::typed(image))?;
        self.imply("name", &app.name, None)?;
        self.imply("readonly-rootfs", &app.read_only_root.to_string(), None)?;
        self.imply_pairs("annotation", app.annotations.into_iter().map(|p| (p.name, p.value)))?;
        for (at, mount) in app.mounts.into_iter().enumerate() {
            let mut volume = mount.volume;
            if let Some(fields) = mount.app_volume {
                volume = format!("{}-{at}-{volume}", app.name);
                self.add_volume(&volume, &fields)?;
            }
            let (volume, target) = (name::parse(&volume)?, mount.path.parse()?);
            self.last_app()?.mounts.push(MountFlag { volume, target, origin: None });
        }
        app.app.map_or(Ok(()), |process| self.add_process(process))
    }

    /// An id that rkt gave to a converted Docker image names nothing here, so the name stands in.
    fn image_name(&mut self, image: ImageName, stored: impl Fn(&str) -> bool) -> String {
        if image.name.is_empty() || !image.id.is_empty() && stored(&image.id) {
            return image.id;
        }
        let version = image.labels.iter().find(|label| label.name == "version");
        let name =
            version.map_or(image.name.clone(), |tag| format!("{}:{}", image.name, tag.value));
        if !image.id.is_empty() {
            self.notes.push(format!("no stored image has the id {:?}: using {name:?}", image.id));
        }
        name
    }

    fn add_process(&mut self, process: Process) -> Result<()> {
        if !process.event_handlers.is_empty() {
            return Err(unsupported("eventHandlers").with_help("run them from the app's command"));
        }
        let groups: Vec<_> = process.groups.iter().map(u32::to_string).collect();
        let flags = [
            ("user", process.user),
            ("group", process.group),
            ("supplementary-gids", groups.join(",")),
            ("working-dir", process.working_directory),
        ];
        for (flag, value) in flags.iter().filter(|(_, value)| !value.is_empty()) {
            self.imply(flag, value, None)?;
        }
        self.imply_pairs(
            "environment",
            process.environment.into_iter().map(|p| (p.name, p.value)),
        )?;
        self.imply_pairs("user-annotation", process.user_annotations)?;
        self.imply_pairs("user-label", process.user_labels)?;
        process.isolators.iter().try_for_each(|isolator| self.add_isolator(isolator))?;
        if process.exec.iter().any(|word| word.contains('\0')) {
            return Err(Error::invalid("exec holds a NUL character"));
        }
        let point = |AppMountPoint { name, path, read_only }| MountPoint { name, path, read_only };
        let mount_points = process.mount_points.into_iter().map(point).collect();
        let ports = process.ports.into_iter().map(exposed).collect::<Result<_>>()?;
        let app = self.last_app()?;
        app.spec.command.entrypoint = process.exec;
        app.declared = Some(Config { mount_points, ports, ..Config::default() });
        Ok(())
    }

    fn add_isolator(&mut self, Isolator { name, value }: &Isolator) -> Result<()> {
        let field = |key| value.get(key).map(scalar);
        let set = value.get("set").and_then(Value::as_array);
        let set = set.map(|set| set.iter().map(scalar).collect::<Vec<_>>().join(","));
        let errno = field("errno").filter(|errno| !errno.is_empty());
        let errno = errno.map(|errno| format!("errno={errno},")).unwrap_or_default();
        let filter = |mode| set.as_ref().map(|set| format!("mode={mode},{errno}{set}"));
        let (flag, text) = match name.as_str() {
            "resource/memory" => ("memory", field("limit").or(field("request"))),
            "resource/cpu" => ("cpu", field("limit").or(field("request"))),
            "os/linux/cpu-shares" => ("cpu-shares", Some(scalar(value))),
            "os/linux/oom-score-adj" => ("oom-score-adj", Some(scalar(value))),
            "os/linux/capabilities-retain-set" => ("caps-retain", set),
            "os/linux/capabilities-remove-set" => ("caps-remove", set),
            "os/linux/seccomp-retain-set" => ("seccomp", filter("retain")),
            "os/linux/seccomp-remove-set" => ("seccomp", filter("remove")),
            "os/linux/no-new-privileges" if value.is_boolean() => {
                self.last_app()?.spec.security.no_new_privileges = value == true;
                return Ok(());
            }
            _ => return Err(unsupported(format!("the isolator {name:?}"))),
        };
        let text = text.ok_or_else(|| Error::invalid(format!("the isolator {name} is empty")))?;
        self.imply(flag, &text, None)
    }

    fn imply_pairs(
        &mut self,
        flag: &str,
        pairs: impl IntoIterator<Item = (String, String)>,
    ) -> Result<()> {
        pairs
            .into_iter()
            .try_for_each(|(key, value)| self.imply(flag, &format!("{key}={value}"), None))
    }

    fn last_app(&mut self) -> Result<&mut App> {
        self.apps.last_mut().ok_or_else(|| Error::failed("the pod has no app"))
    }
}

fn parse(text: &str) -> Result<Manifest> {
    let malformed = |error: serde_json::Error| {
        let error = Error::invalid(error.to_string());
        match text.contains("apiVersion") {
            true => error.with_help("a Kubernetes manifest is for `podrun play`"),
            false => error,
        }
    };
    let mut value: Value = serde_json::from_str(text).map_err(malformed)?;
    // The text itself gives errors with their line, so it is preferred where it will do.
    let manifest: Manifest = match drop_nulls(&mut value) {
        true => serde_json::from_value(value),
        false => serde_json::from_str(text),
    }
    .map_err(malformed)?;
    match (manifest.ac_kind.as_str(), manifest.apps.len()) {
        ("PodManifest", 0) => Err(Error::invalid("the manifest has no apps")),
        ("PodManifest", _) => Ok(manifest),
        (other, _) => Err(Error::invalid(format!("acKind is {other:?}, not \"PodManifest\""))),
    }
}

/// Removes the nulls that Go writes for empty lists, and says whether there were any.
fn drop_nulls(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            let before = fields.len();
            fields.retain(|_, value| !value.is_null());
            let dropped = fields.len() < before;
            fields.values_mut().map(drop_nulls).filter(|found| *found).count() > 0 || dropped
        }
        Value::Array(items) => items.iter_mut().map(drop_nulls).filter(|found| *found).count() > 0,
        _ => false,
    }
}

fn exposed(port: AppPort) -> Result<ExposedPort> {
    match (port::protocol(&port.protocol), port.count) {
        (Some(protocol), 0 | 1) => Ok(ExposedPort { name: port.name, protocol, port: port.port }),
        (Some(_), _) => Err(unsupported(format!("the range of ports {:?}", port.name))),
        (None, _) => Err(unsupported(format!("the protocol {:?}", port.protocol))),
    }
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("podrun cannot honour {what}"))
}
