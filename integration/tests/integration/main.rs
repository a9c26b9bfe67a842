//! Every black-box test, in one program, since linking is slow. `docs/testing.md` is the guide.

mod agent;
mod claims;
mod cli;
mod compat;
mod core;
mod cri;
mod diagnostics;
mod image;
mod kube;
mod manual;
mod network;
mod policy;
mod rkt;
mod security;
mod services;
mod soak;
mod source;
mod support;
mod systemd;

fn main() -> std::process::ExitCode {
    let areas = [
        core::tests,
        image::tests,
        cli::tests,
        network::tests,
        diagnostics::tests,
        rkt::tests,
        systemd::tests,
        kube::tests,
        services::tests,
        policy::tests,
        security::tests,
        agent::tests,
        cri::tests,
        compat::tests,
        soak::tests,
        claims::tests,
        manual::tests,
        source::tests,
    ];
    podrun_integration::suite::main(|| areas.iter().flat_map(|area| area()).collect())
}
