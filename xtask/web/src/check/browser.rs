//! Starts a headless browser on one page, with a new profile and no way to look a name up.

use std::fs;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::certificate::Certificate;

const CHROMIUM_FLAGS: &[&str] = &[
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-popup-blocking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // Without a debugging port, a headless Chromium may exit once the page has loaded.
    "--remote-debugging-port=0",
];

const FIREFOX_PREFERENCES: &[(&str, &str)] = &[
    ("browser.aboutwelcome.enabled", "false"),
    ("browser.preonboarding.enabled", "false"),
    ("browser.shell.checkDefaultBrowser", "false"),
    ("datareporting.policy.dataSubmissionEnabled", "false"),
    ("dom.disable_open_during_load", "false"),
    ("network.captive-portal-service.enabled", "false"),
    ("network.connectivity-service.enabled", "false"),
    ("network.dns.disabled", "true"),
    ("network.proxy.type", "0"),
    ("network.trr.mode", "5"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Chromium,
    Firefox,
}

/// A browser that is installed.
#[derive(Debug, Clone)]
pub struct Program {
    pub kind: Kind,
    pub version: String,
    name: &'static str,
}

impl Kind {
    pub fn find(self) -> Result<Program> {
        let names: &[_] = match self {
            Self::Chromium => &["chromium", "google-chrome", "chromium-browser"],
            Self::Firefox => &["firefox", "firefox-esr"],
        };
        let program = names.iter().find_map(|&name| {
            let version = Command::new(name).arg("--version").output().ok()?.stdout;
            Some(Program {
                kind: self,
                version: String::from_utf8(version).ok()?.trim().into(),
                name,
            })
        });
        program.with_context(|| format!("none of {names:?} is on the PATH; install that browser"))
    }
}

/// Dropping it kills the browser.
#[derive(Debug)]
pub struct Running {
    child: Child,
    _profile: TempDir,
}

impl Program {
    /// `trusted` is a certificate to accept, and the loopback port that has it.
    pub fn open(&self, url: &str, trusted: Option<(&Certificate, u16)>) -> Result<Running> {
        let (profile, mut command) = (tempfile::tempdir()?, Command::new(self.name));
        let folder = profile.path();
        match self.kind {
            Kind::Chromium => {
                command.args(CHROMIUM_FLAGS).arg(format!("--user-data-dir={}", folder.display()));
                command.args(is_root(&profile).then_some("--no-sandbox"));
                if let Some((certificate, _)) = trusted {
                    command.arg(format!(
                        "--ignore-certificate-errors-spki-list={}",
                        certificate.key_hash
                    ));
                    // Otherwise QUIC takes only the certificates of well-known authorities.
                    command.arg("--webtransport-developer-mode");
                }
            }
            Kind::Firefox => {
                let line = |(name, value): &(_, _)| format!("user_pref({name:?}, {value});\n");
                fs::write(
                    folder.join("user.js"),
                    String::from_iter(FIREFOX_PREFERENCES.iter().map(line)),
                )?;
                if let Some((certificate, port)) = trusted {
                    let (sha_256, hash) = ("OID.2.16.840.1.101.3.4.2.1", &certificate.fingerprint);
                    let exception = format!("127.0.0.1:{port}:\t{sha_256}\t{hash}\t\n");
                    fs::write(folder.join("cert_override.txt"), exception)?;
                }
                command.args(["--headless", "--no-remote", "--profile"]).arg(folder);
            }
        }
        // Whatever the browser would leave in the home or the temporary folder goes with the profile.
        command.arg(url).env("HOME", folder).env("TMPDIR", folder);
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Running {
            child: child.with_context(|| format!("cannot start {}", self.name))?,
            _profile: profile,
        })
    }
}

/// Chromium's sandbox does not start as root. `own` is a folder that this process has made.
#[cfg(unix)]
fn is_root(own: &TempDir) -> bool {
    own.path().metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::uid(&it) == 0)
}

#[cfg(not(unix))]
fn is_root(_: &TempDir) -> bool {
    false
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // Its helper processes notice by themselves, and write to the profile until they have.
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
}
