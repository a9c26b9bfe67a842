//! Asks the API server which version this node should run, with the kubelet's own credentials.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use podrun_runtime::{Context, Error, Result};
use serde_json::Value;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts};

use super::version::Version;
use crate::rkt::Line;
use crate::wrapper::kubelet::{Mounts, document, flag};

const ANNOTATION: &str = "coreos.com/expected-kubelet-version";

pub(super) struct Cluster {
    mounts: Mounts,
    /// As the kubelet sees them. The first that exists is read, at each request: a kubelet writes
    /// its kubeconfig, and rotates its certificate.
    kubeconfigs: Vec<PathBuf>,
    /// `--api-servers`, which old kubelets took.
    server: Option<String>,
    node: String,
}

struct Connection {
    agent: ureq::Agent,
    server: String,
    token: Option<String>,
}

impl Cluster {
    pub(super) fn of(line: &Line, args: &[String]) -> Result<Self> {
        let files =
            ["kubeconfig", "bootstrap-kubeconfig"].into_iter().filter_map(|name| flag(args, name));
        let kubeconfigs: Vec<PathBuf> = files.map(Into::into).collect();
        let server =
            flag(args, "api-servers").and_then(|list| list.split(',').next()).map(str::to_owned);
        if kubeconfigs.is_empty() && server.is_none() {
            return Err(Error::invalid("nothing says where the API server is")
                .with_help("give the kubelet --kubeconfig, or set KUBELET_PINNED_VERSION"));
        }
        let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let node = flag(args, "hostname-override")
            .filter(|it| !it.is_empty())
            .unwrap_or(&own)
            .trim()
            .to_lowercase();
        if !node.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c)) {
            return Err(Error::invalid(format!("{node:?} is not a node's name")));
        }
        Ok(Self { mounts: Mounts::of(line), kubeconfigs, server, node })
    }

    /// `good` is the version that ran last.
    pub(super) fn wanted(&self, good: Option<&Version>) -> Result<Version> {
        let connection = self.connect()?;
        let server = connection.get("/version")?.unwrap_or_default();
        let server: Version = server["gitVersion"]
            .as_str()
            .unwrap_or_default()
            .parse()
            .context(|| "the API server's version")?;
        let node = connection.get(&format!("/api/v1/nodes/{}", self.node))?.unwrap_or_default();
        let wanted = match (
            node["metadata"]["annotations"][ANNOTATION].as_str(),
            node["status"]["nodeInfo"]["kubeletVersion"].as_str(),
        ) {
            (Some(text), _) => text.parse().context(|| format!("the annotation {ANNOTATION}"))?,
            (None, Some(text)) if !text.is_empty() => {
                let reported: Version = text.parse().context(|| "the Node's kubeletVersion")?;
                // A kubelet reports its release, and knows nothing of a suffix on its image's tag.
                good.filter(|good| good.release() == reported.release())
                    .cloned()
                    .unwrap_or(reported)
            }
            _ => server.clone(),
        };
        match wanted.is_newer_than(&server) {
            true => Err(Error::invalid(format!(
                "the kubelet {wanted} is newer than the API server, {server}"
            ))
            .with_help("upgrade the control plane first")),
            false => Ok(wanted),
        }
    }

    fn connect(&self) -> Result<Connection> {
        let file = self
            .kubeconfigs
            .iter()
            .find(|path| self.mounts.on_host(path).exists())
            .or(self.kubeconfigs.first());
        let config =
            file.map(|path| document(&self.mounts.on_host(path))).transpose()?.unwrap_or_default();
        let entry = |kind: &str, name: &Value| {
            let entries = config[format!("{kind}s")].as_array().map_or(&[][..], Vec::as_slice);
            let named = entries.iter().find(|entry| entry["name"] == *name);
            named
                .or(entries.first().filter(|_| entries.len() == 1))
                .map_or(Value::Null, |entry| entry[kind].clone())
        };
        let context = entry("context", &config["current-context"]);
        let (cluster, user) =
            (entry("cluster", &context["cluster"]), entry("user", &context["user"]));
        if user.get("exec").or(user.get("auth-provider")).is_some() {
            return Err(Error::invalid(
                "the kubeconfig gets its credentials from a plugin, which the agent cannot run",
            )
            .with_help("use a certificate or a token, or set KUBELET_PINNED_VERSION"));
        }
        let directory = file.and_then(|file| file.parent()).unwrap_or(Path::new("/"));
        let content = |from: &Value, key: &str| match (
            from[format!("{key}-data")].as_str(),
            from[key].as_str(),
        ) {
            (Some(data), _) => BASE64_STANDARD
                .decode(data.trim())
                .map(Some)
                .map_err(|_| Error::invalid(format!("the kubeconfig's {key}-data is not base 64"))),
            (None, Some(path)) => {
                let path = self.mounts.on_host(&directory.join(path));
                std::fs::read(&path).map(Some).context(|| format!("cannot read {}", path.display()))
            }
            (None, None) => Ok(None),
        };
        let authorities = content(&cluster, "certificate-authority")?.map(|pem| certificates(&pem));
        let authorities = authorities.unwrap_or_else(podrun_runtime::tls::host_authorities);
        let identity = content(&user, "client-certificate")?.zip(content(&user, "client-key")?);
        let identity = identity.map(|(chain, key)| {
            let key = PrivateKey::from_pem(&key)
                .map_err(|_| Error::invalid("the kubeconfig's client-key is no PEM key"))?;
            Result::<_>::Ok(ClientCert::new_with_certs(&certificates(&chain), key))
        });
        let tls = podrun_runtime::tls::config()
            .root_certs(RootCerts::Specific(Arc::new(authorities)))
            .client_cert(identity.transpose()?)
            .disable_verification(cluster["insecure-skip-tls-verify"] == true);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(Duration::from_secs(20)));
        let server = self.server.as_deref().or(cluster["server"].as_str());
        let server = server.ok_or_else(|| Error::invalid("the kubeconfig names no server"))?;
        let from_file = content(&user, "tokenFile")?
            .map(|token| String::from_utf8_lossy(&token).trim().to_owned());
        let token = user["token"].as_str().map(str::to_owned).or(from_file);
        Ok(Connection {
            agent: agent.build().new_agent(),
            server: server.trim_end_matches('/').to_owned(),
            token,
        })
    }
}

impl Connection {
    /// `None` if there is no such object, or if a node that is still joining may not read it.
    fn get(&self, path: &str) -> Result<Option<Value>> {
        let failed = || format!("cannot ask the API server {}", self.server);
        let mut request = self.agent.get(format!("{}{path}", self.server));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let mut response = request.call().map_err(ureq::Error::into_io).context(failed)?;
        match response.status().as_u16() {
            200 => serde_json::from_slice(&response.body_mut().read_to_vec().context(failed)?)
                .context(failed),
            403 | 404 if path != "/version" => Ok(None),
            _ => Err(Error::failed(response.status().to_string()).about(failed())),
        }
    }
}

fn certificates(pem: &[u8]) -> Vec<Certificate<'static>> {
    let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
    ureq::tls::parse_pem(pem).filter_map(certificate).collect()
}
