//! A stand-in for the kubelet's image, and the files that the unit in the old style needs.

use podrun_integration::oci::{Image, Layer};
use podrun_integration::{Host, paths};

pub(crate) const IMAGE: &str = "quay.io/coreos/hyperkube:v1.3.6_coreos.0";

/// Stores an image whose `/kubelet` runs `script`.
pub(crate) fn import(host: &Host, script: &str) {
    host.import(&Image::probe().layer(Layer::new().script("kubelet", script)), IMAGE);
}

/// Makes the unit's files, and returns its text.
pub(crate) fn old_unit(host: &Host) -> String {
    host.file("/scratch/old/environment", "MASTER=127.0.0.1\nROLE=\"worker\"\n");
    host.file("/scratch/old/kubeconfig", "config\n");
    host.file("/scratch/old/ssl/key", "key\n");
    host.file("/scratch/old/data/token", "token\n");
    std::fs::read_to_string(paths::repository("integration/data/coreos-kubelet.service")).unwrap()
}

/// Its `RKT_OPTS`.
pub(crate) fn options(unit: &str) -> String {
    unit.split("RKT_OPTS=").nth(1).unwrap().split('"').next().unwrap().replace("\\\n", " ")
}
