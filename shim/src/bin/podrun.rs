//! Runs pods.

fn main() -> std::process::ExitCode {
    podrun::podrun()
}
