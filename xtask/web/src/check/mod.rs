//! `cargo xtask browser`: scenarios in headless browsers, on loopback, against native bots.

mod browser;
mod certificate;
mod path;
mod scenarios;
mod stage;
mod tab;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use browser::Kind;
use clap::builder::PossibleValuesParser;
use scenarios::SCENARIOS;

use crate::site::Site;

const MAX_DEMO_BYTES: usize = 600_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(required = true)]
    browsers: Vec<Kind>,
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|it| it.0)))]
    only: Vec<String>,
}

/// What every scenario starts from.
struct Setting {
    browser: browser::Program,
    demo: Site,
    probe: Site,
}

pub fn run(root: &Path, args: &Args) -> Result<()> {
    // Whatever is missing is named before anything is played.
    let programs = args.browsers.iter().map(|kind| kind.find()).collect::<Result<Vec<_>>>()?;
    let (demo, probe) = (Site::demo(root)?, Site::probe(root)?);
    println!("the demo's wasm has {} bytes under gzip", demo.wasm_bytes);
    ensure!(demo.wasm_bytes < MAX_DEMO_BYTES, "it must have fewer than {MAX_DEMO_BYTES}");

    let (mut setting, mut failures) = (Setting { browser: programs[0].clone(), demo, probe }, 0);
    let is_chosen = |name: &str| args.only.is_empty() || args.only.iter().any(|it| it == name);
    for program in programs {
        println!("\n{}", program.version);
        setting.browser = program;
        for (name, scenario) in SCENARIOS.iter().filter(|(name, _)| is_chosen(name)) {
            let start = Instant::now();
            let (verdict, note) = match scenario(&setting) {
                Ok(note) => ("ok", note),
                Err(error) => ("FAILED", format!("{error:#}")),
            };
            failures += u32::from(verdict != "ok");
            println!("  {name:<22}{verdict:<7}{:>3} s  {note}", start.elapsed().as_secs());
        }
    }
    ensure!(failures == 0, "{failures} scenarios have failed");
    Ok(())
}
