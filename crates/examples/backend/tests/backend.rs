//! The backend between a mock of Kubernetes and a real relay.

use std::time::{Duration, Instant, SystemTime};

use axum::body::Body;
use axum::http::{Request, StatusCode, request};
use axum::routing::post;
use axum::{Json, Router};
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use lockstep_client::{ByClone, Client, Game, Options, Phase, Step};
use lockstep_server::{Config, ResultOptions, Server, TicketSecret, random_key};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use standardwebhooks::Webhook;
use tokio::net::TcpListener;

/// As `openssl rand -hex 32` writes one.
const TICKET_SECRET: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
/// As `openssl rand -base64 32` writes one.
const RESULT_SECRET: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

/// It ends after ten frames.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Sprint(u8);

impl Game for Sprint {
    type Input = ();
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, _: &Step<'_, Self>) {
        self.0 += 1;
    }

    fn outcome(&self) -> Option<Vec<u8>> {
        (self.0 == 10).then(|| vec![7])
    }
}

/// Returns the URL.
async fn serve(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// A backend whose every allocation gets the `status` that the function gives.
async fn backend(status: impl Fn() -> Value + Clone + Send + Sync + 'static) -> String {
    let allocate = async move |manifest: String| {
        assert!(manifest.contains("kind: GameServerAllocation"));
        (StatusCode::CREATED, Json(json!({ "status": status() })))
    };
    let route = "/apis/allocation.agones.dev/v1/namespaces/default/gameserverallocations";
    let kubernetes = serve(Router::new().route(route, post(allocate))).await;
    serve(backend::routes(&kubernetes, TICKET_SECRET, RESULT_SECRET).unwrap()).await
}

async fn call(request: request::Builder, body: &Value) -> (u16, Value) {
    let request = request.header("content-type", "application/json");
    let request = request.body(Body::from(body.to_string())).unwrap();
    let client = legacy::Client::builder(TokioExecutor::new()).build_http();
    let (head, body) = client.request(request).await.unwrap().into_parts();
    let body = axum::body::to_bytes(Body::new(body), usize::MAX).await.unwrap();
    (head.status.as_u16(), serde_json::from_slice(&body).unwrap_or_default())
}

async fn results(backend: &str) -> Value {
    call(Request::get(format!("{backend}/results")), &Value::Null).await.1
}

#[tokio::test]
async fn a_match_is_allocated_played_with_its_tickets_and_reported() {
    let mut config = Config::default();
    config.ticket_secret = Some(TicketSecret::new(TICKET_SECRET.as_bytes()).unwrap());
    let relay = Server::bind(([127, 0, 0, 1], 0).into(), config, &random_key().unwrap()).unwrap();
    let ports = json!([{ "name": "game", "port": relay.local_addr().port() }]);
    let backend =
        backend(move || json!({ "state": "Allocated", "address": "127.0.0.1", "ports": ports }))
            .await;
    let options = ResultOptions::new(format!("{backend}/results"), RESULT_SECRET.parse().unwrap());
    let _relay = relay.post_results(options).unwrap().spawn().unwrap();

    let (_, made) = call(Request::post(format!("{backend}/matches")), &json!(["ada", "bo"])).await;
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut players = ["ada", "bo"].map(|name| {
        let options = Options::default().ticket(text(&made["tickets"][name]));
        let client = Client::join(text(&made["relay"]), &text(&made["session"]), options);
        (name, client.unwrap(), Sprint::default())
    });
    let start = Instant::now();
    while players.iter().any(|it| it.1.phase() != Phase::Ended)
        || results(&backend).await == json!([])
    {
        assert!(start.elapsed() < Duration::from_secs(60), "no result came");
        for (_, client, game) in &mut players {
            client.run_frames_with(game, &[()], |_, _| {}).unwrap();
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }

    let result = &results(&backend).await[0];
    assert_eq!((&result["session"], &result["outcome"]), (&made["session"], &json!("07")));
    for (name, client, _) in &players {
        assert_eq!(result["identities"][client.slot().unwrap().index()], *name);
    }
}

#[tokio::test]
async fn a_full_fleet_gives_no_match() {
    let backend = backend(|| json!({ "state": "UnAllocated" })).await;
    assert_eq!(call(Request::post(format!("{backend}/matches")), &json!(["ada"])).await.0, 503);
}

#[tokio::test]
async fn a_result_counts_once_and_only_with_its_signature() {
    let backend = backend(Value::default).await;
    let post = async |secret: &str, result: &Value| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        let signature =
            Webhook::new(secret).unwrap().sign("a1", now, result.to_string().as_bytes());
        let request = Request::post(format!("{backend}/results"))
            .header("webhook-id", "a1")
            .header("webhook-timestamp", now)
            .header("webhook-signature", signature.unwrap());
        call(request, result).await.0
    };
    let [forged, first, second] = ["00", "01", "02"].map(|it| json!({ "id": "a1", "outcome": it }));
    assert_eq!(post(TICKET_SECRET, &forged).await, 401);
    assert_eq!([post(RESULT_SECRET, &first).await, post(RESULT_SECRET, &second).await], [200; 2]);
    assert_eq!(results(&backend).await, json!([first]));
}
