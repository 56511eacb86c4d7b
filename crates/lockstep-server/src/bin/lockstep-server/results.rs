//! The flags for posting results, and what is done where only the URL is given.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use lockstep_server::{ResultOptions, ResultSecret, SecretKey, Server};
use sha2::{Digest, Sha256};
use tracing::{info, warn};

use crate::args::Args;
use crate::secrets;

// It has no `Debug`, since the URL may hold a token.
#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
pub(crate) struct ResultArgs {
    /// Post each match's result to this http or https URL
    #[arg(long, env = "LOCKSTEP_RESULT_URL", value_name = "URL", hide_env_values = true)]
    result_url: Option<String>,

    /// Sign results with the base64 secret in this file. Without one, the secret follows from the key
    /// file, and `result-secret` prints it
    #[arg(long, env = "LOCKSTEP_RESULT_SECRET_FILE", value_name = "FILE")]
    result_secret_file: Option<PathBuf>,

    /// Keep results here until they are taken. Without it they are kept beside the key file, among the
    /// replays, or in the user's state directory
    #[arg(long, env = "LOCKSTEP_RESULT_DIR", value_name = "DIR")]
    result_dir: Option<PathBuf>,
}

/// The secret that results are to be signed with, if they are posted at all.
pub(crate) fn secret(args: &Args, key: &SecretKey) -> Result<Option<ResultSecret>> {
    let ResultArgs { result_url, result_secret_file, result_dir } = &args.results;
    if result_url.is_none() {
        if result_secret_file.is_some() || result_dir.is_some() {
            warn!("without --result-url, no result is posted");
        }
        return Ok(None);
    }
    let Some(path) = result_secret_file else {
        if args.key_file.is_some() {
            info!("results are signed with the secret that `lockstep-server result-secret` prints");
        } else {
            warn!(
                "without --result-secret-file or --key-file, nobody can check a result's signature"
            );
        }
        return Ok(Some(ResultSecret::from_key(key)));
    };
    secrets::warn_if_public(path);
    let read = || -> Result<_> { Ok(Some(secrets::read(path)?.parse()?)) };
    read().with_context(|| {
        format!(
            "cannot use the result secret in {path:?}, which `openssl rand -base64 32` can fill"
        )
    })
}

pub(crate) fn apply(args: &Args, secret: Option<ResultSecret>, server: Server) -> Result<Server> {
    let Some((url, secret)) = args.results.result_url.as_ref().zip(secret) else {
        return Ok(server);
    };
    let mut options = ResultOptions::new(url, secret);
    let dir = args.results.result_dir.clone().or_else(|| default_dir(args, url));
    if let Some(dir) = &dir {
        options = options.queue_dir(dir);
    }
    let server = server.post_results(options).context("for --result-url")?;
    match dir {
        Some(result_dir) => info!(?result_dir, "posting results"),
        None => warn!("without --result-dir, a result that waits is lost when the relay stops"),
    }
    Ok(server)
}

/// The first place that takes files. A key file is often on a volume that does not.
fn default_dir(args: &Args, url: &str) -> Option<PathBuf> {
    let beside_key = args.key_file.as_ref().map(|file| file.with_added_extension("results"));
    let among_replays = args.replay_dir.as_ref().map(|dir| dir.join("results"));
    // All of a user's relays share the state directory, and each result must reach its own endpoint.
    let name = format!("results-{}", hex::encode(&Sha256::digest(url)[..8]));
    let of_user = state_dir().map(|dir| dir.join("lockstep").join(name));
    [beside_key, among_replays, of_user].into_iter().flatten().find(|dir| {
        let usable =
            check(dir).inspect_err(|cause| info!(?dir, %cause, "results cannot wait here"));
        usable.is_ok()
    })
}

/// As the XDG Base Directory Specification has it.
fn state_dir() -> Option<PathBuf> {
    let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(".local").join("state")))
}

fn check(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    tempfile::tempfile_in(dir).map(drop)
}
