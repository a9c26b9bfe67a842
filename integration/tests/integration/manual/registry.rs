//! Debian's registry on loopback, under the names that the manual pulls from.

use podrun_integration::oci::{Blob, Image};
use podrun_integration::signing::Signature;
use podrun_integration::{Host, Running};

use crate::image::servers;

const STORAGE: &str = "/scratch/registry/docker/registry/v2";
const TLS: &str = "tls: {certificate: /scratch/server.pem, key: /scratch/server.key}";

/// Serves Docker Hub and `registry.example.com`, with a certificate from `ca.pem`.
pub(super) fn public(host: &Host) -> Running {
    host.file("/etc/hosts", "127.0.0.1 localhost registry-1.docker.io registry.example.com\n");
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    host.sh(format!("{request} -subj /CN=ca -keyout ca.key -out ca.pem"));
    host.sh(format!(
        "{request} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:registry-1.docker.io,DNS:registry.example.com \
         -addext basicConstraints=CA:FALSE"
    ));
    for name in ["docker.io", "registry.example.com"] {
        host.file(format!("/etc/docker/certs.d/{name}/ca.crt"), host.read("ca.pem"));
    }
    servers::real(host, 443, TLS, "")
}

/// Serves the same on port 5000, to the user `me` with the password in `password.txt`. Nothing
/// trusts it yet. It uses the certificate that [`public`] made.
pub(super) fn private(host: &Host) -> Running {
    host.require("htpasswd");
    host.file("password.txt", "a-password");
    host.sh("htpasswd -Bic users me <password.txt");
    servers::real(host, 5000, TLS, "auth: {htpasswd: {realm: r, path: /scratch/users}}")
}

pub(super) fn store(host: &Host, repository: &str, tag: &str, image: &Image) {
    let blobs = [image.layers(), &[image.configuration()]].concat();
    write(host, repository, tag, &image.manifest(), &blobs);
}

/// Stores a signature where cosign 2 would.
pub(super) fn store_signature(host: &Host, repository: &str, image: &Image, signature: &Signature) {
    let tag = format!("{}.sig", image.manifest().digest.replace(':', "-"));
    write(host, repository, &tag, &signature.manifest(image), &[signature.blob()]);
}

/// Writes the registry's files directly, which keeps every digest as it is.
fn write(host: &Host, repository: &str, tag: &str, manifest: &Blob, blobs: &[Blob]) {
    let repository = format!("{STORAGE}/repositories/{repository}");
    let add = |blob: &Blob, links: &str| {
        let hex = blob.digest.trim_start_matches("sha256:");
        host.file(format!("{STORAGE}/blobs/sha256/{}/{hex}/data", &hex[..2]), &blob.data);
        host.file(format!("{repository}/{links}/sha256/{hex}/link"), &blob.digest);
    };
    for blob in blobs {
        add(blob, "_layers");
    }
    add(manifest, "_manifests/revisions");
    host.file(format!("{repository}/_manifests/tags/{tag}/current/link"), &manifest.digest);
}
