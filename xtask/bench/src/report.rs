//! Prints each figure as it is measured.

use serde::Serialize;

#[derive(Debug, Serialize)]
struct Figure {
    case: String,
    name: String,
    value: f64,
    unit: &'static str,
    /// The most that the value should be.
    target: Option<f64>,
    met: Option<bool>,
}

#[derive(Debug)]
pub struct Report {
    is_json: bool,
    case: String,
}

impl Report {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, case: String::new() }
    }

    /// Starts a group of figures.
    pub fn case(&mut self, case: impl Into<String>) {
        self.case = case.into();
        if !self.is_json {
            println!("\n{}", self.case);
        }
    }

    pub fn note(&mut self, name: impl Into<String>, value: f64, unit: &'static str) {
        self.check(name, value, unit, None);
    }

    /// Adds a figure that should be at most `target`.
    pub fn check(
        &mut self,
        name: impl Into<String>,
        value: f64,
        unit: &'static str,
        target: impl Into<Option<f64>>,
    ) {
        let (case, name, target) = (self.case.clone(), name.into(), target.into());
        let met = target.map(|target| value <= target);
        let figure = Figure { case, name, value, unit, target, met };
        if self.is_json {
            println!("{}", serde_json::json!(figure));
        } else {
            let word = if met == Some(true) { "met" } else { "MISSED" };
            let verdict = target.map(|target| format!("at most {target}: {word}"));
            let decimals = if value < 100.0 { 3 } else { 0 };
            let (name, verdict) = (&figure.name, verdict.unwrap_or_default());
            println!(
                "{}",
                format!("  {name:<48}{value:>10.decimals$} {unit:<6}{verdict}").trim_end()
            );
        }
    }
}
