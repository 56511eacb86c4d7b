//! Builds the config from its layers: a preset, then a file, the environment and flags.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockstep_server::{Config, Preset, files};
use toml::{Table, Value};

use crate::args::ConfigArgs;
use crate::environment;

const ENV_PREFIX: &str = "LOCKSTEP_";
/// How alike a known key must be to an unknown one to be suggested, from 0 to 1.
const MIN_LIKENESS: f64 = 0.8;

pub(crate) fn load(args: &ConfigArgs) -> Result<Config> {
    let in_file = || format!("in {:?}", args.file.as_deref().unwrap_or(Path::new("")));
    let mut file =
        args.file.as_deref().map(read).transpose().with_context(in_file)?.unwrap_or_default();
    let preset = args.preset.or(take_preset(&mut file).with_context(in_file)?);

    let mut layers = Layers::new(preset.map(Config::from).unwrap_or_default())?;
    layers.set_all(file).with_context(in_file)?;
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if value.is_empty() || environment::is_service_link(&name) {
            continue;
        }
        if let Some(key) = layers.key_of_variable(&name) {
            let value = parse_value(&value.to_string_lossy());
            layers.set(&key, value).with_context(|| format!("in the variable {name}"))?;
        }
    }
    for setting in &args.set {
        let (key, value) = setting.split_once('=').with_context(|| {
            format!("--set {setting:?} has no value; write it as session.players_per_session=4")
        })?;
        layers.set(key.trim(), parse_value(value)).context("in --set")?;
    }
    let config: Config = layers.values.try_into()?;
    config.validate()?;
    config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(config)
}

/// The config as a TOML file. An unset rate is written out as the default of the configured pacing.
pub(crate) fn print(mut config: Config) -> Result<String> {
    config.session.sim_rate_hz = Some(config.session.rules().sim_rate_hz);
    Ok(toml::to_string(&config)?)
}

fn read(path: &Path) -> Result<Table> {
    let text = files::read_text(path)?;
    // UTF-16 without a byte-order mark passes for UTF-8.
    ensure!(!text.contains('\0'), "the file is not UTF-8; save it with that encoding");
    Ok(text.parse()?)
}

fn take_preset(file: &mut Table) -> Result<Option<Preset>> {
    let Some(name) = file.remove("preset") else { return Ok(None) };
    Ok(Some(name.as_str().context("preset: write the name in quotes")?.parse()?))
}

/// Reads a value from a flag or a variable: as TOML, or else as a string, so that a string needs no
/// quotes.
fn parse_value(text: &str) -> Value {
    text.trim().parse().unwrap_or_else(|_| text.trim().into())
}

/// Serde's error message, reworded if it names one of Rust's integer types.
fn explain(value: &Value, message: &str) -> String {
    let max = match message.rsplit_once("expected ") {
        Some((_, "u8")) => u8::MAX.into(),
        Some((_, "u32")) => u32::MAX,
        _ => return message.into(),
    };
    match value.as_integer() {
        Some(..0) => format!("{value} is negative; use 0 or more"),
        Some(_) => format!("{value} is too large; no value above {max} can work"),
        None => format!("{value} is not a whole number; write digits without quotes or a unit"),
    }
}

/// The settings from the sources applied so far. Each setting is checked as it is applied, so that
/// an error can name its source.
struct Layers {
    values: Table,
    /// Every setting, as `table.key`.
    known: Vec<String>,
}

impl Layers {
    fn new(base: Config) -> Result<Self> {
        // An unset option is not serialized, so each gets a value here to have its key listed.
        let mut full = base.clone();
        full.session.sim_rate_hz = Some(lockstep_server::Rate::MAX);
        full.session.min_sim_rate_hz = Some(lockstep_server::Rate::MAX);
        let known = flatten(Table::try_from(full)?).map(|(key, _)| key).collect();
        Ok(Self { values: Table::try_from(base)?, known })
    }

    /// The `table.key` that an environment variable sets. A variable that names no table is
    /// ignored, since a platform may set others with the same prefix.
    fn key_of_variable(&self, name: &str) -> Option<String> {
        let name = name.strip_prefix(ENV_PREFIX)?.to_lowercase();
        let (table, key) = name.split_once('_')?;
        self.values.contains_key(table).then(|| format!("{table}.{key}"))
    }

    fn set_all(&mut self, file: Table) -> Result<()> {
        flatten(file).try_for_each(|(key, value)| self.set(&key, value))
    }

    fn set(&mut self, key: &str, value: Value) -> Result<()> {
        ensure!(self.known.iter().any(|known| known == key), self.unknown(key));
        let (table, name) = key.split_once('.').expect("every known key is in a table");
        let table = self.values[table].as_table_mut().expect("the config is made of tables");
        table.insert(name.into(), value.clone());
        if let Err(error) = self.values.clone().try_into::<Config>() {
            bail!("{key}: {}", explain(&value, error.message()));
        }
        Ok(())
    }

    fn unknown(&self, key: &str) -> anyhow::Error {
        let name_of = |key: &str| key.rsplit('.').next().unwrap_or(key).to_lowercase();
        let likeness = |known: &String| strsim::jaro_winkler(&name_of(known), &name_of(key));
        let nearest = self.known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        match nearest
            .filter(|known| likeness(known) >= MIN_LIKENESS)
            .and_then(|known| known.split_once('.'))
        {
            Some((table, name)) => {
                anyhow!("unknown key {key:?}; did you mean {name} in [{table}]?")
            }
            None => anyhow!("unknown key {key:?}; --print-config lists the keys"),
        }
    }
}

/// The entries of a file as `table.key`, and those outside any table as `key`.
fn flatten(file: Table) -> impl Iterator<Item = (String, Value)> {
    file.into_iter().flat_map(|(name, value)| match value {
        Value::Table(table) => {
            table.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect()
        }
        value => vec![(name, value)],
    })
}
