//! Random identifiers.

use podrun_runtime::{Context, Result};
use rustix::rand::{GetRandomFlags, getrandom};

/// 64 hexadecimal digits, which is what log collectors expect a container's id to be, and too
/// many to guess for a token.
pub(super) fn random() -> Result<String> {
    let mut bytes = [0_u8; 32];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .context(|| "cannot get random bytes")?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
