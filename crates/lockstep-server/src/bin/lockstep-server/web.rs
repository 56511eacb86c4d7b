//! The flags for serving browsers. A build without the feature has them too, to say what it lacks.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use lockstep_server::{Limits, Server};

/// A browser opens a new WebSocket while its silent one is still open.
const DESCRIPTORS_PER_LINK: u64 = 2;
/// For half-open connections, replays and the admin port.
const SPARE_DESCRIPTORS: u64 = 1000;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Browsers")]
pub(crate) struct WebArgs {
    /// Serve WebTransport on this UDP port, and WebSockets on this TCP port
    #[arg(long, env = "LOCKSTEP_WEB_LISTEN", value_name = "ADDR")]
    web_listen: Option<SocketAddr>,

    /// The certificate chain, as PEM. Without one, the relay makes its own and the TCP port has no TLS
    #[arg(long, env = "LOCKSTEP_WEB_CERT_FILE", value_name = "FILE", requires_all = ["web_listen", "web_key_file"])]
    web_cert_file: Option<PathBuf>,

    /// The certificate's private key, as PEM
    #[arg(long, env = "LOCKSTEP_WEB_KEY_FILE", value_name = "FILE", requires = "web_cert_file")]
    web_key_file: Option<PathBuf>,

    /// Take only pages from these origins, such as https://game.example.com
    #[arg(
        long,
        env = "LOCKSTEP_WEB_ORIGIN",
        value_name = "ORIGIN",
        value_delimiter = ',',
        requires = "web_listen"
    )]
    web_origin: Vec<String>,

    /// Believe the X-Forwarded-For of proxies at these addresses or networks, such as 10.0.0.0/8
    #[arg(
        long,
        env = "LOCKSTEP_WEB_TRUSTED_PROXY",
        value_name = "NETWORK",
        value_delimiter = ',',
        requires = "web_listen"
    )]
    web_trusted_proxy: Vec<String>,
}

impl WebArgs {
    /// The usual limit of 1,024 would let WebSockets take the descriptors that replays need.
    pub(crate) fn allow_descriptors(&self, limits: &Limits) {
        let needed = DESCRIPTORS_PER_LINK * u64::from(limits.max_connections) + SPARE_DESCRIPTORS;
        if self.web_listen.is_some()
            && let Ok(allowed) = rlimit::increase_nofile_limit(needed)
            && allowed < needed
        {
            tracing::warn!(
                allowed,
                needed,
                "raise the limit on open files, or lower max_connections"
            );
        }
    }

    #[cfg(feature = "web")]
    pub(crate) fn apply(&self, server: Server) -> Result<Server> {
        use lockstep_server::WebOptions;

        let Some(address) = self.web_listen else { return Ok(server) };
        let mut options = WebOptions::default();
        if let Some((chain, key)) = self.web_cert_file.as_ref().zip(self.web_key_file.as_ref()) {
            options = options.certificate_files(chain, key);
        }
        let options = self.web_origin.iter().fold(options, WebOptions::allow_origin);
        let options = self.web_trusted_proxy.iter().fold(options, WebOptions::trust_proxy);
        let server =
            anyhow::Context::context(server.serve_web(address, options), "for --web-listen")?;
        let tls = self.web_cert_file.is_some();
        tracing::info!(web_address = %server.web_addr().unwrap_or(address), tls, "serving browsers");
        Ok(server)
    }

    #[cfg(not(feature = "web"))]
    pub(crate) fn apply(&self, server: Server) -> Result<Server> {
        anyhow::ensure!(
            self.web_listen.is_none(),
            "this program was built without --web-listen; build it with `--features web`"
        );
        Ok(server)
    }
}
