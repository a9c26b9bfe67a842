//! A container's probes and `lifecycle`.

use std::collections::BTreeMap;
use std::time::Duration;

use podrun_runtime::spec::{Action, Http, Lifecycle, Probe, Restart, Role};
use podrun_runtime::{Error, Result};

use super::Context;
use super::container::Member;
use super::environment::expand_field;
use crate::cli::nearest;
use crate::kube::document::{Field, Object};
use crate::kube::names;

/// The rules for one container, and its stop signal. `literals` are its variables as written.
pub(super) fn read<'a>(
    context: &Context<'a>,
    member: &Member<'a>,
    literals: &BTreeMap<&str, &str>,
    restart: Restart,
    grace: Duration,
) -> (Lifecycle, Option<i32>) {
    let get = |key| {
        let field = member.object.get(key);
        if member.role == Role::Init && field.has_content() {
            let help = "remove it, or make this a sidecar with `restartPolicy: Always`";
            field.reject("is not for an init container", help);
        }
        field
    };
    let reader = Reader { context, member, literals };
    let hooks = get("lifecycle").object();
    let lifecycle = Lifecycle {
        role: member.role,
        restart,
        startup: reader.probe(&get("startupProbe"), true),
        liveness: reader.probe(&get("livenessProbe"), true),
        readiness: reader.probe(&get("readinessProbe"), false),
        post_start: reader.hook(&hooks.get("postStart"), grace),
        pre_stop: reader.hook(&hooks.get("preStop"), grace),
        grace,
    };
    (lifecycle, hooks.get("stopSignal").parsed(signal))
}

fn signal(name: &str) -> Result<i32> {
    let unknown =
        || Error::invalid(format!("{name:?} is no signal")).with_help("write it as SIGTERM");
    name.parse::<nix::sys::signal::Signal>().map(|signal| signal as i32).map_err(|_| unknown())
}

struct Reader<'r, 'a> {
    context: &'r Context<'a>,
    member: &'r Member<'a>,
    literals: &'r BTreeMap<&'r str, &'r str>,
}

impl<'a> Reader<'_, 'a> {
    /// `stops` says whether the probe stops its container by failing.
    fn probe(&self, field: &Field<'a>, stops: bool) -> Option<Probe> {
        let probe = field.object();
        // As in Kubernetes, zero asks for the default.
        let number = |key| probe.get(key).integer(0..=u32::MAX >> 1).filter(|number| *number > 0);
        let seconds = |key| number(key).map(|seconds| Duration::from_secs(seconds.into()));
        let successes = number("successThreshold").unwrap_or(1);
        if stops && successes != 1 {
            probe.get("successThreshold").error("must be 1, but in a readiness probe", "remove it");
        }
        let grace = seconds("terminationGracePeriodSeconds");
        if !stops && grace.is_some() {
            let field = probe.get("terminationGracePeriodSeconds");
            field.reject("is not for a readiness probe, which stops nothing", "remove it");
        }
        Some(Probe {
            delay: seconds("initialDelaySeconds").unwrap_or_default(),
            period: seconds("periodSeconds").unwrap_or(Duration::from_secs(10)),
            timeout: seconds("timeoutSeconds").unwrap_or(Duration::from_secs(1)),
            successes,
            failures: number("failureThreshold").unwrap_or(3),
            grace,
            action: self.check(&probe)?,
        })
    }

    fn check(&self, probe: &Object<'a>) -> Option<Action> {
        let (kind, field) = probe.choice(&["exec", "httpGet", "tcpSocket", "grpc"])?;
        let action = field.object();
        let lookup = |name: &str| self.literals.get(name).copied();
        match kind {
            "exec" => Some(exec(&action, |word| expand_field(self.context, word, lookup))),
            "httpGet" => self.http(&action),
            "tcpSocket" => Some(Action::Tcp { host: host(&action), port: self.port(&action)? }),
            _ => Some(Action::Grpc {
                service: action.get("service").text().unwrap_or_default().to_owned(),
                port: action.require("port").integer(1..=u16::MAX)?,
            }),
        }
    }

    fn hook(&self, field: &Field<'a>, grace: Duration) -> Option<Action> {
        let (kind, field) = field.object().choice(&["exec", "httpGet", "sleep", "tcpSocket"])?;
        match kind {
            "exec" => Some(exec(&field.object(), |word| word.text().unwrap_or_default().into())),
            "httpGet" => self.http(&field.object()),
            "sleep" => {
                let seconds = field.object().require("seconds").integer(0..=grace.as_secs())?;
                Some(Action::Sleep(Duration::from_secs(seconds)))
            }
            _ => {
                field.fail("is not for a hook, in Kubernetes either", "use exec, httpGet or sleep")
            }
        }
    }

    fn http(&self, action: &Object<'a>) -> Option<Action> {
        let path = action.get("path").text().unwrap_or("/");
        Some(Action::Http(Http {
            tls: action.get("scheme").one_of(&[("HTTP", false), ("HTTPS", true)]) == Some(true),
            host: host(action),
            path: if path.starts_with('/') { path.to_owned() } else { format!("/{path}") },
            headers: action.get("httpHeaders").objects().filter_map(header).collect(),
            port: self.port(action)?,
        }))
    }

    /// A number, or the name of one of the container's `ports`.
    fn port(&self, action: &Object<'a>) -> Option<u16> {
        let field = action.require("port");
        if !field.is_text() {
            return field.integer(1..=u16::MAX);
        }
        let (name, ports) = (field.text()?, &self.member.ports);
        let named = ports.iter().find(|port| port.name == Some(name)).map(|port| port.number);
        named.or_else(|| name.parse().ok().filter(|number| *number > 0)).or_else(|| {
            let help = match nearest(name, ports.iter().filter_map(|port| port.name)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "give a number, or add the name to the container's `ports`".to_owned(),
            };
            field.fail(format_args!("the container has no port named {name:?}"), help)
        })
    }
}

fn exec<'a>(action: &Object<'a>, word: impl Fn(&Field<'a>) -> String) -> Action {
    Action::Exec(action.require("command").list().iter().map(word).collect())
}

fn host(action: &Object<'_>) -> Option<String> {
    action.get("host").parsed(names::word).map(str::to_owned)
}

fn header(header: Object<'_>) -> Option<(String, String)> {
    let (name, value) = (header.require("name"), header.get("value"));
    let text = value.text().unwrap_or_default();
    if http::HeaderValue::from_str(text).is_err() {
        value.error("holds a control character", "keep it to one line");
    }
    match http::HeaderName::try_from(name.text()?) {
        Ok(_) => Some((name.text()?.to_owned(), text.to_owned())),
        Err(_) => name.fail("is not the name of a header", "use letters, digits and `-`"),
    }
}
