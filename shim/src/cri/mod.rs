//! The Container Runtime Interface.

pub(crate) fn main() -> podrun_runtime::Result<std::process::ExitCode> {
    unimplemented!()
}
