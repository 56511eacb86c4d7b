//! The admin routes that change something: ending a match, and kicking a player. They need a secret.

use std::path::Path as FilePath;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use hex::FromHex;
use lockstep_server::{EndMatchError, Handle, KickError, MatchId, Slot};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::secrets;

const MIN_SECRET_BYTES: usize = 32;

/// Its hash. Hashes have one length, so comparing them shows nothing of the secret's.
#[derive(Clone, Copy)]
pub(crate) struct AdminSecret([u8; 32]);

impl AdminSecret {
    pub(crate) fn read(path: &FilePath) -> Result<Self> {
        let read = || {
            let text = secrets::read(path)?;
            ensure!(
                text.len() >= MIN_SECRET_BYTES,
                "it needs at least {MIN_SECRET_BYTES} characters"
            );
            let fits_header = text.bytes().all(|it| it.is_ascii_graphic());
            ensure!(fits_header, "it must be one word of visible ASCII");
            Ok(Self(Sha256::digest(text).into()))
        };
        read().with_context(|| {
            format!(
                "cannot use the admin secret in {path:?}, which `openssl rand -hex 32` can fill"
            )
        })
    }

    fn is_shown_in(self, headers: &HeaderMap) -> bool {
        let value = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
        value.and_then(|it| it.split_once(' ')).is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && Sha256::digest(token.trim()).ct_eq(&self.0).into()
        })
    }
}

type Failure = (StatusCode, String);

pub(crate) fn routes(secret: Option<AdminSecret>) -> Router<Handle> {
    Router::new()
        .route("/sessions/{id}/end", post(end))
        .route("/sessions/{id}/slots/{slot}/kick", post(kick))
        .route_layer(middleware::from_fn_with_state(secret, authorize))
}

async fn authorize(
    State(secret): State<Option<AdminSecret>>,
    request: Request,
    next: Next,
) -> Response {
    let Some(secret) = secret else {
        return fail(StatusCode::FORBIDDEN, "this route is off without --admin-secret-file")
            .into_response();
    };
    if !secret.is_shown_in(request.headers()) {
        let why = "send the admin secret as `Authorization: Bearer <secret>`\n";
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], why)
            .into_response();
    }
    next.run(request).await
}

async fn end(
    State(server): State<Handle>,
    Path(id): Path<String>,
) -> Result<&'static str, Failure> {
    let id = match_id(&id)?;
    server.end_match(id).map_err(|error| match error {
        EndMatchError::NoSuchMatch => fail(StatusCode::NOT_FOUND, error),
        _ => fail(StatusCode::CONFLICT, error),
    })?;
    Ok("ended\n")
}

async fn kick(
    State(server): State<Handle>,
    Path((id, slot)): Path<(String, String)>,
) -> Result<&'static str, Failure> {
    let id = match_id(&id)?;
    let slot = slot.parse::<u8>().ok().and_then(|number| Slot::try_from(number).ok());
    let slot =
        slot.ok_or_else(|| fail(StatusCode::BAD_REQUEST, "a slot is a number from 0 to 127"))?;
    server.kick(id, slot).map_err(|error| match error {
        KickError::NoSuchMatch | KickError::NoSuchPlayer => fail(StatusCode::NOT_FOUND, error),
        _ => fail(StatusCode::CONFLICT, error),
    })?;
    Ok("kicked\n")
}

fn match_id(text: &str) -> Result<MatchId, Failure> {
    FromHex::from_hex(text).map(u128::from_be_bytes).map(MatchId).map_err(|_| {
        fail(StatusCode::BAD_REQUEST, "a match's ID is 32 hexadecimal digits, as /sessions has it")
    })
}

fn fail(status: StatusCode, why: impl std::fmt::Display) -> Failure {
    (status, format!("{why}\n"))
}
