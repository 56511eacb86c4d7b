//! Makes one attempt to post a result.

use std::error::Error;
use std::time::{Duration, SystemTime};

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::{Request, Uri, header};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use lockstep_proto::MatchId;
use tokio::time::timeout;

use super::ResultSecret;
use super::body::unix_seconds;

/// How long an attempt may take, up to the answer's status.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
/// The rest of an answer is read within these limits, and only so that its connection can be used again.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: usize = 64 << 10;
const USER_AGENT: &str = concat!("lockstep-server/", env!("CARGO_PKG_VERSION"));

#[cfg(feature = "results-https")]
type Connector = hyper_rustls::HttpsConnector<HttpConnector>;
#[cfg(not(feature = "results-https"))]
type Connector = HttpConnector;

pub(super) struct Endpoint {
    url: Uri,
    secret: ResultSecret,
    client: Client<Connector, Full<Bytes>>,
}

impl Endpoint {
    /// No error quotes the URL, which may hold a token.
    pub(super) fn new(url: &str, secret: ResultSecret) -> Result<Self, String> {
        let url = parse(url)?;
        let connector = connector(url.scheme_str() == Some("https"))?;
        let client =
            Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        Ok(Self { url, secret, client })
    }

    /// It has succeeded if the status is 2xx. The error is for the log.
    pub(super) async fn post(&self, id: MatchId, body: String) -> Result<(), String> {
        let (id, now) = (id.to_string(), unix_seconds(SystemTime::now()));
        let request = Request::post(&self.url)
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::USER_AGENT, USER_AGENT)
            .header("webhook-id", &id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", self.secret.sign(&id, now, body.as_bytes()))
            .body(Full::from(body))
            .expect("the headers are ASCII");
        let answer = timeout(ATTEMPT_TIMEOUT, self.client.request(request))
            .await
            .map_err(|_| format!("no answer within {ATTEMPT_TIMEOUT:?}"))?
            .map_err(|error| describe(&error))?;
        let status = answer.status();
        let rest = Limited::new(answer.into_body(), MAX_ANSWER_BYTES).collect();
        let _ = timeout(ANSWER_TIMEOUT, rest).await;
        if status.is_success() { Ok(()) } else { Err(format!("the endpoint answered {status}")) }
    }
}

fn parse(url: &str) -> Result<Uri, String> {
    let url: Uri = url.trim().parse().map_err(|cause| format!("it is no URL: {cause}"))?;
    let (Some("http" | "https"), Some(authority)) = (url.scheme_str(), url.authority()) else {
        return Err("it must start with http:// or https://".into());
    };
    if authority.as_str().contains('@') {
        return Err("it has a user name, which would not be sent; check the signature".into());
    }
    if authority.host().is_empty() {
        return Err("it has no host".into());
    }
    if authority.port().is_none() && authority.as_str() != authority.host() {
        return Err("its port is no number up to 65535".into());
    }
    Ok(url)
}

#[cfg(feature = "results-https")]
fn connector(is_https: bool) -> Result<Connector, String> {
    let mut roots = rustls::RootCertStore::empty();
    if is_https {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(
                "the system has no root certificates; install them, or set SSL_CERT_FILE".into()
            );
        }
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and neither has the link")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|cause| cause.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let builder = hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(config);
    Ok(builder.https_or_http().enable_http1().build())
}

#[cfg(not(feature = "results-https"))]
fn connector(is_https: bool) -> Result<Connector, String> {
    if is_https {
        return Err(
            "https needs a build of lockstep-server with the feature `results-https`".into()
        );
    }
    Ok(HttpConnector::new())
}

/// The client's own text names only the step that has failed.
fn describe(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
