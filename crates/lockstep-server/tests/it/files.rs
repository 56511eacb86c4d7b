//! Files that are too large, or never end.

use std::io::Write;
use std::process::Stdio;

use crate::fixture;
use crate::process::{program, run};

/// Each way to have the program read a small file, whose path goes last.
const READERS: [&str; 7] = [
    "--listen 127.0.0.1:0 --admin-secret-file",
    "--listen 127.0.0.1:0 --result-url http://127.0.0.1:1 --result-secret-file",
    "--listen 127.0.0.1:0 --key-file",
    "--listen 127.0.0.1:0 --ticket-secret-file",
    "--print-config --config",
    "public-key --key-file",
    "mint-ticket --session arena --identity ada --ticket-secret-file",
];

fn command(reader: &str, path: &str) -> std::process::Command {
    program(&reader.split(' ').chain([path]).collect::<Vec<_>>())
}

#[test]
fn a_huge_or_endless_file_is_refused_with_its_name_and_the_limit() {
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 30).unwrap();
    let huge = huge.path().to_str().unwrap();
    for reader in READERS {
        for path in [huge, "/dev/zero", "/dev/urandom"] {
            let error = run(&mut command(reader, path)).unwrap_err();
            assert!(error.contains(path) && error.contains("limit of 1 MiB"), "{reader}: {error}");
        }
    }
    let describe = |path| run(&mut command("describe-replay", path)).unwrap_err();
    assert!(describe(huge).contains("limit of 512 MiB"));
    assert!(describe("/dev/zero").contains("not a lockstep replay"));
}

#[test]
fn a_pipe_is_read_to_its_end_or_to_the_limit() {
    let (output, mut input) = std::io::pipe().unwrap();
    input.write_all(&std::fs::read(fixture("v1.key")).unwrap()).unwrap();
    drop(input);
    let public_key = |path| command("public-key --key-file", path);
    let key = fixture("v1.key");
    assert_eq!(run(public_key("/dev/stdin").stdin(output)), run(&mut public_key(&key)));

    for reader in READERS {
        let mut command = command(reader, "/dev/stdin");
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        assert!(input.write_all(&vec![b' '; 4 << 20]).is_err(), "{reader} has read it all");
        let error = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
        assert!(error.contains("limit of 1 MiB"), "{reader}: {error}");
    }
}
