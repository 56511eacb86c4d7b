//! A browser with the probe's page, which fetches its task and then reports ten times a second.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, anyhow};
use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use probe::{Plan, Souvenirs, Status};
use serde::{Deserialize, Serialize};
use tower_http::services::ServeDir;

use super::Setting;
use super::browser::Running;
use super::certificate::Certificate;
use crate::site;

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub kind: TaskKind,
    pub plan: Plan,
    /// The class of a carrier that the page hides from the client, as in a browser that has none.
    pub lacks: Option<&'static str>,
    /// The page drops its client as it is unloaded, as Bevy does.
    pub drops_on_unload: bool,
    /// The page calls `Client::disconnect` as it is unloaded.
    pub disconnects_on_unload: bool,
    /// As soon as it plays, the page disconnects, and goes on by `Client::resume`.
    pub resumes: bool,
    /// The page gets one animation frame a second, as one does that is covered and still counts as visible.
    pub is_throttled: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum TaskKind {
    #[default]
    Online,
    #[cfg(feature = "bevy")]
    Bevy,
    Offline,
    DemoTour,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Opens another tab in front.
    Hide,
    Show,
    Reload,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub status: Status,
    /// An exception, or a rejected promise that nothing has handled.
    pub failure: Option<String>,
    pub is_hidden: bool,
    /// It differs after a reload.
    pub loaded_at: String,
    pub souvenirs: Option<Souvenirs>,
    pub has_toured: bool,
}

impl Report {
    /// Fails if the page or its client has.
    pub fn check(&self) -> Result<()> {
        let error = self.failure.as_ref().or(self.status.error.as_ref());
        error.map_or(Ok(()), |error| Err(anyhow!("{error}")))
    }
}

#[derive(Debug, Default)]
pub struct Mailbox {
    /// What the page does when it next loads.
    pub task: Task,
    pub orders: VecDeque<Order>,
    pub report: Report,
}

type Shared = Arc<Mutex<Mailbox>>;

#[derive(Debug)]
pub struct Tab {
    pub site: SocketAddr,
    mailbox: Shared,
    _browser: Running,
    _server: site::Task,
}

impl Tab {
    /// The site also has the `other` routes.
    pub fn open(
        setting: &Setting,
        task: Task,
        other: Router,
        trusted: Option<(&Certificate, u16)>,
    ) -> Result<Self> {
        let mailbox = Arc::new(Mutex::new(Mailbox { task, ..Mailbox::default() }));
        let routes = Router::new()
            .route("/task", get(async |State(it): State<Shared>| Json(lock(&it).task.clone())))
            .route("/report", post(exchange))
            .nest_service("/probe", ServeDir::new(&setting.probe.folder))
            .with_state(Arc::clone(&mailbox));
        let listener = site::listen((Ipv4Addr::LOCALHOST, 0).into())?;
        let (site, server) = (listener.local_addr()?, site::serve(listener, routes.merge(other)));
        let browser = setting.browser.open(&format!("http://{site}/probe/index.html"), trusted)?;
        Ok(Self { site, mailbox, _browser: browser, _server: server })
    }

    pub fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        lock(&self.mailbox)
    }

    pub fn order(&self, order: Order) {
        self.mailbox().orders.push_back(order);
    }
}

fn lock(mailbox: &Shared) -> MutexGuard<'_, Mailbox> {
    mailbox.lock().expect("no task panics with the lock")
}

async fn exchange(State(mailbox): State<Shared>, body: String) -> Json<Option<Order>> {
    let mut mailbox = lock(&mailbox);
    let unreadable = |error| Report { failure: Some(format!("{error}")), ..Report::default() };
    mailbox.report = serde_json::from_str(&body).unwrap_or_else(unreadable);
    Json(mailbox.orders.pop_front())
}
