//! The cryptography behind every TLS connection that podrun makes.

use std::sync::Arc;

use ureq::tls::{TlsConfig, TlsConfigBuilder};

/// A configuration for `ureq`, to which the caller adds whom it trusts.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it links statically and small"
)]
pub fn config() -> TlsConfigBuilder {
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
}
