//! Serves the Container Runtime Interface.

fn main() -> std::process::ExitCode {
    podrun::podrun_cri()
}
