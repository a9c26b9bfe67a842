//! Runs a kubelet from an image, as CoreOS's script of this name did.

fn main() -> std::process::ExitCode {
    podrun::podrun()
}
