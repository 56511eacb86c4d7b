//! Keeps the manual and the deploy files in step with the program.

use crate::process::{Process, program, run};

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.starts_with("--") && word != &"--help" && word != &"--version")
}

#[test]
fn every_key_is_listed_with_its_default() {
    let (page, printed) =
        (page("configuration.md"), run(&mut program(&["--print-config"])).unwrap());
    let settings: Vec<_> = printed.lines().filter_map(|line| line.split_once(" = ")).collect();
    for (key, default) in &settings {
        assert!(page.contains(&format!("\n| `{key}` | `{default}` |")), "{key} = {default}");
    }
    let rows = page.lines().filter(|line| {
        line.starts_with("| `") && line.split('|').nth(2).unwrap().starts_with(" `")
    });
    let keys = rows.map(|row| row.split('`').nth(1).unwrap()).filter(|key| !key.starts_with("--"));
    assert_eq!(keys.count(), settings.len(), "the page lists a key that is gone");
}

#[test]
fn every_flag_is_listed() {
    let page = page("configuration.md");
    for flag in flags(&run(&mut program(&["--help"])).unwrap()) {
        assert!(page.contains(&format!("| `{flag}")), "{flag}");
    }
}

#[test]
fn every_metric_is_listed() {
    let (page, (_, metrics)) = (page("deployment.md"), Process::start(&[]).get("/metrics"));
    for line in metrics.lines().filter(|line| !line.starts_with('#')) {
        let name = line.split([' ', '{']).next().unwrap().strip_prefix("lockstep_").unwrap();
        assert!(page.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn the_unit_waits_for_the_network_and_has_no_specifier_that_an_older_systemd_drops() {
    let unit = page("deploy/lockstep-server@.service");
    for line in [
        "Wants=network-online.target",
        "After=network-online.target",
        "StartLimitIntervalSec=0",
        "Restart=always",
        "LimitNOFILE=32768",
        "#Environment=LOCKSTEP_TICKET_SECRET_FILE=/run/credentials/%n/ticket.secret",
    ] {
        assert!(unit.lines().any(|it| it == line), "{line}");
    }
    for specifier in unit.split('%').skip(1) {
        assert!(specifier.starts_with(['i', 'n', 'S']), "%{specifier:.1}");
    }
}

#[test]
fn the_deploy_files_set_only_variables_that_exist() {
    let help = run(&mut program(&["--help"])).unwrap().replace(']', "=");
    let settings = run(&mut program(&["--print-config"])).unwrap();
    for file in ["Dockerfile", "lockstep-server@.service", "kubernetes.yaml", "agones/fleet.yaml"] {
        let text = page(&format!("deploy/{file}"));
        let words = text.split(|c: char| !c.is_ascii_uppercase() && c != '_');
        let variables: Vec<_> = words.filter(|word| word.starts_with("LOCKSTEP_")).collect();
        assert!(!variables.is_empty());
        for name in variables {
            let setting = name.splitn(3, '_').nth(2).unwrap_or_default().to_lowercase();
            let is_setting = settings.contains(&format!("\n{setting} = "));
            assert!(is_setting || help.contains(&format!("[env: {name}=")), "{name}");
        }
    }
}
