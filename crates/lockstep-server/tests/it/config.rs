//! The config: its layers, its errors, and its file format.

use lockstep_server::{Config, Pacing, Preset, TieBreaker};

use crate::process::{program, run};

/// The effective config of a file, under these flags and variables.
fn load(file: impl AsRef<[u8]>, args: &[&str], env: &[(&str, &str)]) -> Result<String, String> {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    run(program(args)
        .args(["--print-config", "--config"])
        .arg(saved.path())
        .envs(env.iter().copied()))
}

fn parse(printed: Result<String, String>) -> Config {
    toml::from_str(&printed.unwrap()).unwrap()
}

#[test]
fn the_first_releases_file_is_read_and_holds_the_defaults() {
    let file = std::fs::read_to_string(crate::fixture("v1.toml")).unwrap();
    assert_eq!(load(&file, &[], &[]), load("", &[], &[]));
    assert_eq!(parse(load(&file, &[], &[])), parse(Ok(file)));
}

#[test]
fn every_preset_prints_a_file_that_gives_the_same_config() {
    for preset in [Preset::Fighting, Preset::Action, Preset::Strategy] {
        let printed = load("", &["--preset", preset.name()], &[]).unwrap();
        assert_eq!(load(&printed, &[], &[]).unwrap(), printed);
        assert_eq!(
            load(format!("preset = '{}'", preset.name().to_uppercase()), &[], &[]).unwrap(),
            printed
        );
        assert_eq!(parse(Ok(printed)).session.rules(), Config::from(preset).session.rules());
        assert_eq!(Config::from(preset).warnings(), []);
    }
    assert_eq!(Config::default().warnings(), []);
}

#[test]
fn run_ahead_prints_its_own_rate() {
    assert!(
        load("[session]\npacing = 'Run-Ahead'", &[], &[]).unwrap().contains("\nsim_rate_hz = 70\n")
    );
}

#[test]
fn flags_override_variables_which_override_the_file_which_overrides_the_preset() {
    let file = "[session]\nplayers_per_session = 3\nstart_delay_ms = 3\ninput_delay_frames = 3";
    let env = [
        ("LOCKSTEP_SESSION_START_DELAY_MS", "4"),
        ("LOCKSTEP_SESSION_INPUT_DELAY_FRAMES", "4"),
        ("LOCKSTEP_SERVICE_HOST", "set by Kubernetes"),
    ];
    let args = [
        "--preset",
        "strategy",
        "--set",
        "session.input_delay_frames=5",
        "--set",
        "session.input_substitution=repeat-last",
    ];
    let session = parse(load(file, &args, &env)).session;
    assert_eq!((session.pacing, session.players_per_session), (Pacing::RunAhead, 3));
    assert_eq!((session.start_delay_ms, session.input_delay_frames), (4, 5));
    assert_eq!(session.input_substitution.name(), "repeat-last");
}

#[test]
fn an_empty_variable_is_unset() {
    let help = run(&mut program(&["--help"])).unwrap();
    let flags = help.split("[env: ").skip(1).map(|rest| rest.split(['=', ']']).next().unwrap());
    let env: Vec<_> = flags.chain(["LOCKSTEP_SESSION_PACING"]).map(|name| (name, "")).collect();
    assert!(env.contains(&("LOCKSTEP_KEY_FILE", "")));
    assert_eq!(run(program(&["--print-config"]).envs(env)), load("", &[], &[]));

    let error = run(program(&["public-key"]).env("LOCKSTEP_KEY_FILE", "")).unwrap_err();
    assert!(error.contains("required arguments were not provided"), "{error}");
}

#[test]
fn the_variables_that_kubernetes_adds_for_a_service_are_no_settings() {
    let env = [
        ("LOCKSTEP_SESSION_SERVICE_HOST", "127.0.0.1"),
        ("LOCKSTEP_SESSION_SERVICE_PORT", "7777"),
        ("LOCKSTEP_SESSION_SERVICE_PORT_GAME", "7777"),
        ("LOCKSTEP_LIMITS_API_PORT", "udp://127.0.0.1:7777"),
        ("LOCKSTEP_CREATORS_PORT_7777_UDP_ADDR", "127.0.0.1"),
    ];
    let printed = load("", &[], &env).unwrap();
    assert_eq!(printed, load("", &[], &[]).unwrap());
    assert!(!printed.split(['\n', ' ', '_']).any(|word| ["port", "service"].contains(&word)));
}

#[test]
fn a_file_saved_on_windows_works_or_names_its_encoding() {
    let file = "\u{feff}[session]\r\n\r\nplayers_per_session = 5\r\n";
    assert_eq!(parse(load(file, &[], &[])).session.players_per_session, 5);
    let utf16: Vec<u8> = file.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(load(utf16, &[], &[]).unwrap_err().contains("not UTF-8"));
}

#[test]
fn a_mistake_is_named_with_its_fix() {
    for (file, expected) in [
        ("[session]\nplayers_per_sesion = 4", "did you mean players_per_session in [session]?"),
        ("[session]\nmax_sessions = 4", "did you mean max_sessions in [limits]?"),
        ("sim_rate_hz = 30", "did you mean sim_rate_hz in [session]?"),
        ("[session]\nzzz = 1", "unknown key \"session.zzz\"; --print-config lists the keys"),
        (
            "[session]\npacing = 'fast'",
            "session.pacing: unknown value \"fast\", expected one of: rollback, run-ahead",
        ),
        (
            "[session]\nplayers_per_session = 0",
            "session.players_per_session: 0 is out of range; use a value from 1 to 128",
        ),
        ("[session]\nplayers_per_session = 300", "session.players_per_session: 300 is too large"),
        (
            "[session]\nstart_delay_ms = '1s'",
            "session.start_delay_ms: \"1s\" is not a whole number",
        ),
        ("[session]\nstart_delay_ms = -1", "session.start_delay_ms: -1 is negative"),
        ("[session]\nsim_rate_hz = 1000", "240"),
        ("[limits]\nmax_sessions = 0", "limits.max_sessions: 0 allows nothing"),
        (
            "[session]\nsnapshot_late_join = true\nchecksum_interval_frames = 0",
            "turn snapshot_late_join off",
        ),
        ("[session]\ninput_delay_frames = 16\nmax_frames_ahead = 16", "session.max_frames_ahead"),
        ("preset = 'racing'", "use fighting, action or strategy"),
        ("\n[session", "line 2"),
    ] {
        let error = load(file, &[], &[]).unwrap_err();
        assert!(error.contains(expected), "{file}: {error}");
    }
    let error = load("", &[], &[("LOCKSTEP_LIMITS_MAX_SESION", "1")]).unwrap_err();
    assert!(
        error.contains("LOCKSTEP_LIMITS_MAX_SESION") && error.contains("max_sessions"),
        "{error}"
    );
    assert!(load("", &["--set", "session.pacing"], &[]).unwrap_err().contains("has no value"));
}

#[test]
fn an_unwise_setting_is_warned_about_and_accepted() {
    for (file, key) in [
        ("session.input_substitution_grace_frames = 4", "session.input_substitution_grace_frames"),
        (
            "session.input_substitution_grace_frames = 9\nsession.max_substitutions_per_tick = 0",
            "session.max_substitutions_per_tick",
        ),
        ("session.seat_hold_ms = 0", "session.seat_hold_ms"),
        ("session.history_limit_frames = 600", "session.history_limit_frames"),
        ("session.pacing = 'run-ahead'\nsession.max_frames_ahead = 64", "session.max_frames_ahead"),
        (
            "session.per_player_delay = true\nsession.max_input_delay_frames = 2",
            "session.max_input_delay_frames",
        ),
        ("session.min_sim_rate_hz = 61", "session.min_sim_rate_hz"),
        ("session.snapshot_chunk_bytes = 16384", "session.snapshot_chunk_bytes"),
        (
            "session = { players_per_session = 32, max_input_bytes = 63, max_command_bytes_per_second = 8192 }",
            "session.max_input_bytes",
        ),
        (
            "session = { input_substitution_grace_frames = 140, max_frames_ahead = 70 }",
            "session.max_frames_ahead",
        ),
        (
            "session = { input_delay_frames = 12, max_frames_ahead = 16 }",
            "session.max_frames_ahead",
        ),
        ("limits.max_connections = 1", "limits.max_connections"),
        ("limits.max_bytes_per_second = 9000", "limits.max_bytes_per_second"),
        ("limits.max_backlog_bytes = 9000", "limits.max_backlog_bytes"),
        ("limits.link_timeout_ms = 100", "limits.link_timeout_ms"),
        ("limits.token_lifetime_ms = 9000", "limits.token_lifetime_ms"),
    ] {
        let config: Config = toml::from_str(file).unwrap();
        assert_eq!(config.validate(), Ok(()));
        assert_eq!(config.warnings().iter().map(|it| it.key()).collect::<Vec<_>>(), [key]);
    }
    let args = ["--print-config", "--set", "session.input_substitution_grace_frames=1"];
    let output = program(&args).output().unwrap();
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("use at least 5")
    );
}

#[test]
fn a_chunk_size_is_clamped() {
    for (wanted, used) in [(0, 64), (63, 64), (64, 64), (1024, 1024), (1025, 1024)] {
        let mut config = Config::default();
        config.session.snapshot_chunk_bytes = wanted;
        assert_eq!(config.validate(), Ok(()));
        assert_eq!(config.session.rules().snapshot_chunk_bytes, used);
        assert_eq!(config.warnings().is_empty(), wanted == used);
    }
}

#[test]
fn a_named_value_ignores_case_hyphens_and_underscores() {
    let pacing = |name| {
        toml::from_str::<Config>(&format!("session.pacing = '{name}'")).map(|it| it.session.pacing)
    };
    for name in ["run-ahead", "run_ahead", "RunAhead", "RUN_AHEAD"] {
        assert_eq!(pacing(name), Ok(Pacing::RunAhead));
    }
    assert!(["run", "run-aheads", "-", ""].into_iter().all(|name| pacing(name).is_err()));
}

#[test]
fn a_tie_breaker_ignores_case_too() {
    let parse = |name| toml::from_str::<Config>(&format!("session.tie_breaker = '{name}'"));
    assert_eq!(parse("Host").unwrap().session.tie_breaker, TieBreaker::Host);
    assert!(parse("hots").unwrap_err().to_string().contains("use nobody or host"));
}
