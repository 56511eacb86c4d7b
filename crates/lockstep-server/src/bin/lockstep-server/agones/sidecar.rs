//! The sidecar's REST routes.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::{Method, Request, StatusCode, header};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};

use super::rooms::Counter;
use super::state::State;

const PORT_VARIABLE: &str = "AGONES_SDK_HTTP_PORT";
const DEFAULT_PORT: u16 = 9358;
const ROOMS: &str = "v1beta1/counters/rooms";
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Sidecar {
    address: SocketAddr,
    client: Client<HttpConnector, Full<Bytes>>,
}

/// The sidecar has answered with an error, so the call has changed nothing.
#[derive(Debug, thiserror::Error)]
#[error("it answered {0}: {1:.200}")]
pub(super) struct Refused(StatusCode, String);

impl Sidecar {
    pub(super) fn from_environment() -> Result<Self> {
        let port = std::env::var_os(PORT_VARIABLE).unwrap_or_default();
        let port = match port.to_string_lossy().trim() {
            "" => DEFAULT_PORT,
            text => text.parse().map_err(|_| anyhow!("{PORT_VARIABLE} is {text:?}, not a port"))?,
        };
        // Without a pool, no call fails for a connection that the sidecar has closed meanwhile.
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http();
        Ok(Self { address: (Ipv4Addr::LOCALHOST, port).into(), client })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// For `ready`, `health`, `allocate` and `shutdown`, which refuse an empty body.
    pub(super) async fn post(&self, route: &str) -> Result<()> {
        self.call(Method::POST, route, Some(json!({}))).await.map(drop)
    }

    pub(super) async fn state(&self) -> Result<State> {
        let game_server = self.call(Method::GET, "gameserver", None).await?;
        Ok(State::named(game_server["status"]["state"].as_str().unwrap_or_default()))
    }

    pub(super) async fn rooms(&self) -> Result<Counter> {
        let counter = self.call(Method::GET, ROOMS, None).await?;
        let field = |name| number(&counter[name]).with_context(|| format!("`rooms` has no {name}"));
        Ok(Counter { count: field("count")?, capacity: field("capacity")? })
    }

    /// The allocator adds to the count at any time, so the relay never writes the count itself.
    pub(super) async fn add_rooms(&self, difference: i64) -> Result<()> {
        let change = json!({ "countDiff": difference.to_string() });
        self.call(Method::PATCH, ROOMS, Some(change)).await.map(drop)
    }

    pub(super) async fn set_capacity(&self, capacity: u32) -> Result<()> {
        let change = json!({ "capacity": capacity.to_string() });
        self.call(Method::PATCH, ROOMS, Some(change)).await.map(drop)
    }

    /// An answer that is no JSON counts as null.
    async fn call(&self, method: Method, route: &str, body: Option<Value>) -> Result<Value> {
        let request = Request::builder()
            .method(&method)
            .uri(format!("http://{}/{route}", self.address))
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.map(|it| Full::from(it.to_string())).unwrap_or_default())?;
        let exchange = async {
            let (head, body) = self.client.request(request).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
            let body = body.map_err(|cause| anyhow!(cause))?.to_bytes();
            if !head.status.is_success() {
                return Err(Refused(head.status, String::from_utf8_lossy(&body).into()).into());
            }
            anyhow::Ok(serde_json::from_slice(&body).unwrap_or_default())
        };
        let outcome = tokio::time::timeout(CALL_TIMEOUT, exchange).await;
        outcome.context("no answer").flatten().with_context(|| format!("{method} /{route}"))
    }
}

/// The sidecar writes its 64-bit numbers as strings.
fn number(value: &Value) -> Option<u32> {
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok())?;
    Some(u32::try_from(number).unwrap_or(u32::MAX))
}
