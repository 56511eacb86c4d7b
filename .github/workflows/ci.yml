name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0
  CARGO_TERM_COLOR: always

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo xtask compat` builds the earlier releases from the history.
          fetch-depth: 0
      # `cargo xtask api` reads this release's rustdoc JSON.
      - run: rustup toolchain install 1.95.0 --profile default && rustup default 1.95.0
      # `cargo xtask nat` makes a user namespace, which Ubuntu restricts.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run

  macos-and-windows:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: cargo test --locked --workspace --no-fail-fast
      - run: cargo xtask ci e2e
      - run: cargo xtask platforms native

  platforms:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: rustup target add wasm32-unknown-unknown aarch64-unknown-linux-gnu
      - run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - run: cargo xtask platforms

  browsers:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: rustup target add wasm32-unknown-unknown
      - run: cargo xtask browser --bevy

  rust-version:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - name: Install the Rust that Cargo.toml promises
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --target x86_64-pc-windows-msvc
          rustup default "$version"
      - run: cargo check --locked --workspace --all-targets
      - name: Check for Windows, without ring's C
        run: >
          cargo check --locked --workspace --all-targets --target x86_64-pc-windows-msvc
          --no-default-features --features lockstep-server/cli,lockstep-demo/cli

  packages:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: cargo package --locked --workspace

  cargo-deny:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
