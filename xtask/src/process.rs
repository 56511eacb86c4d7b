//! A relay or a demo as a child process. What it prints goes to a log file, which is read back as
//! the process runs and is kept for whoever looks into a failure.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use lockstep_client::Frame;
use serde_json::Value;

/// Dropping it kills the process, which gets no chance to say goodbye.
#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) name: String,
    child: Child,
    status: Option<ExitStatus>,
    log: BufReader<File>,
    /// The start of a line whose end is not written yet.
    partial_line: Vec<u8>,
    json_lines: Vec<Value>,
    /// Error messages and panics.
    plain_lines: Vec<String>,
}

impl Process {
    /// Starts `command` in `folder`, with its log in `<name>.log` there.
    pub(crate) fn start(name: String, command: &mut Command, folder: &Path) -> Result<Self> {
        let path = folder.join(format!("{name}.log"));
        let output = File::create(&path).with_context(|| format!("cannot create {name}.log"))?;
        let log = BufReader::new(File::open(&path)?);
        command.current_dir(folder).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        Ok(Self {
            child: command.spawn().with_context(|| format!("cannot start {name}"))?,
            name,
            status: None,
            log,
            partial_line: Vec::new(),
            json_lines: Vec::new(),
            plain_lines: Vec::new(),
        })
    }

    /// Reads what is new in the log. Fails if the process has failed.
    pub(crate) fn poll(&mut self) -> Result<()> {
        // The status comes first, so that the log of a process that has exited is read to its end.
        self.status = self.child.try_wait()?;
        while self.log.read_until(b'\n', &mut self.partial_line)? > 0 {
            if let Some(line) = self.partial_line.strip_suffix(b"\n") {
                match serde_json::from_slice(line) {
                    Ok(json) => self.json_lines.push(json),
                    Err(_) => self.plain_lines.push(String::from_utf8_lossy(line).into()),
                }
                self.partial_line.clear();
            }
        }
        if let Some(status) = self.status {
            let (name, said) = (&self.name, self.plain_lines.join("\n"));
            ensure!(status.success(), "{name} failed with {status}: {said}");
        }
        Ok(())
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.status.is_some()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn has_logged(&self, message: &str) -> bool {
        self.json_lines.iter().any(|line| line["message"] == message)
    }

    /// The address that a relay has logged that it listens on.
    pub(crate) fn address(&self) -> Option<&str> {
        self.json_lines.iter().find(|line| line["message"] == "listening")?["address"].as_str()
    }

    /// A demo's lines for one kind of event. `docs/demo.md` lists them.
    pub(crate) fn events(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.json_lines.iter().filter(move |line| line["event"] == kind)
    }

    pub(crate) fn count(&self, kind: &str) -> usize {
        self.events(kind).count()
    }

    /// The checksums that a demo has printed.
    pub(crate) fn checksums(&self) -> BTreeMap<Frame, &str> {
        self.events("checksum")
            .filter_map(|line| Some((frame_of(line)?, line["value"].as_str()?)))
            .collect()
    }

    /// The frame of a demo's latest checksum.
    pub(crate) fn frame(&self) -> Frame {
        self.events("checksum").filter_map(frame_of).max().unwrap_or_default()
    }
}

fn frame_of(line: &Value) -> Option<Frame> {
    Some(Frame(line["frame"].as_u64()?.try_into().ok()?))
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
