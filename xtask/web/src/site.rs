//! Puts a page and its wasm together in a folder, and serves folders.

use std::fs;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use axum::Router;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::task::AbortHandle;
use wasm_bindgen_cli_support::Bindgen;

/// A folder that any web server could serve.
#[derive(Debug)]
pub struct Site {
    pub folder: PathBuf,
    /// The size of its wasm under gzip.
    pub wasm_bytes: usize,
}

impl Site {
    pub fn demo(root: &Path) -> Result<Self> {
        Self::assemble(root, "crates/examples/web/page", "web_demo")
    }

    pub fn probe(root: &Path) -> Result<Self> {
        Self::assemble(root, "tests/browser/page", "probe")
    }

    fn assemble(root: &Path, page: &str, name: &str) -> Result<Self> {
        let wasm = root.join(format!("target/web/wasm32-unknown-unknown/release/{name}.wasm"));
        let folder = root.join("target/web/sites").join(name);
        let mut bindgen = Bindgen::new();
        bindgen.input_path(wasm).web(true)?.typescript(true).omit_default_module_path(false);
        bindgen.remove_name_section(true).generate(&folder)?;
        for file in fs::read_dir(root.join(page))? {
            let file = file?;
            fs::copy(file.path(), folder.join(file.file_name()))?;
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(&fs::read(folder.join(format!("{name}_bg.wasm")))?)?;
        Ok(Self { wasm_bytes: gzip.finish()?.len(), folder })
    }
}

/// Ends a task when it is dropped.
#[derive(Debug)]
pub struct Task(pub AbortHandle);

impl Task {
    pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> Self {
        Self(tokio::spawn(task).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub fn listen(address: SocketAddr) -> Result<tokio::net::TcpListener> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener.try_into()?)
}

pub fn serve(listener: tokio::net::TcpListener, routes: Router) -> Task {
    Task::spawn(axum::serve(listener, routes).into_future())
}
