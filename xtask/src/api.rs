//! Pins each published crate's public surface, one item to a line, in `xtask/api/`.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use public_api::PublicItem;
use public_api::tokens::Token;
use serde_json::Value;

use crate::shell::{self, BEVY_PLUGIN, cargo, cargo_outside};

/// The published crates, each without its `lockstep-`.
pub(crate) const CRATES: [&str; 7] =
    ["core", "proto", "link", "server", "client", "testkit", "bevy"];
/// Lines with one of these are not pinned: auto traits that are not part of the promise, the lack of a trait,
/// the prelude's copies, and types that lockstep-bevy must make `pub` but no program can name.
const UNPROMISED: [&str; 12] = [
    "Freeze for",
    "Unpin for",
    "UnwindSafe for",
    "StructuralPartialEq for",
    " !",
    "fn lockstep_bevy::prelude::",
    "FetchState",
    "Emitted<",
    " Held",
    "InPlace",
    "trait Editable",
    "trait Sealed",
];

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Args {
    /// Add the new items to the pins. Nothing is ever taken out of them.
    #[arg(long)]
    bless: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    // Build scripts watch RUSTC_BOOTSTRAP, so in the usual folder everything would be built again.
    let target = shell::root().join("target/api");
    let doc = "doc --lib --no-deps --no-default-features --features";
    let mut main = cargo(&format!(
        "{doc} lockstep-server/web,lockstep-server/tickets,lockstep-server/results"
    ));
    let members = CRATES.iter().filter(|&&name| name != "bevy");
    main.args(members.map(|name| format!("--package=lockstep-{name}")));
    for mut doc in [main, cargo_outside(BEVY_PLUGIN, &format!("{doc} bevy-0-19"))] {
        doc.env("CARGO_TARGET_DIR", &target);
        // rustdoc's JSON is not stable yet, so its format must be one that public-api reads.
        doc.env("RUSTDOCFLAGS", "-Z unstable-options --output-format json");
        shell::run(doc.env("RUSTC_BOOTSTRAP", "1"))?;
    }

    let (mut broken, mut unpinned) = (0, 0);
    for name in CRATES {
        let path = shell::root().join(format!("xtask/api/lockstep-{name}.txt"));
        let text = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        let pinned: BTreeSet<_> = text.lines().map(String::from).collect();
        let name = format!("lockstep_{name}");
        let json = target.join(format!("doc/{name}.json"));
        let mut present = surface(&json, &name)?;
        present.extend(closed_shapes(&serde_json::from_slice(&fs::read(json)?)?));
        present.retain(|line| !UNPROMISED.iter().any(|it| line.contains(it)));
        broken += pinned.difference(&present).inspect(|item| println!("- {item}")).count();
        unpinned += present.difference(&pinned).inspect(|item| println!("+ {item}")).count();
        if args.bless {
            fs::write(
                &path,
                pinned.union(&present).map(|item| format!("{item}\n")).collect::<String>(),
            )?;
        }
    }
    ensure!(broken == 0, "{broken} public items were removed or changed, which breaks programs");
    ensure!(
        unpinned == 0 || args.bless,
        "{unpinned} public items are new; to keep them for good, run `cargo xtask api --bless`"
    );
    Ok(())
}

/// A crate's public items. The methods of a trait's `impl` are left out, since its own line implies
/// them. Its associated types are kept.
fn surface(json: &Path, name: &str) -> anyhow::Result<BTreeSet<String>> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    let api = api.with_context(|| format!("cannot read {}; use Rust 1.95", json.display()))?;
    let is_trait_impl = |line: &str| line.starts_with("impl") && line.contains(" for ");
    let trait_impls: HashSet<_> =
        api.items().filter(|item| is_trait_impl(&item.to_string())).map(|item| item.id()).collect();
    Ok(api
        .items()
        .filter(|item| {
            item.to_string().starts_with("pub type")
                || item.parent_id().is_none_or(|parent| !trait_impls.contains(&parent))
        })
        .map(|item| line(item, name))
        .collect())
}

/// One line for each item that cannot grow without breaking programs, with all of its parts: the
/// required items of a trait, or the variants or fields of a type that is not `#[non_exhaustive]`.
/// Adding a part changes the line, so it shows as a break.
fn closed_shapes(doc: &Value) -> impl Iterator<Item = String> {
    let paths = doc["paths"].as_object().into_iter().flatten();
    paths.filter(|(_, it)| it["crate_id"] == 0).filter_map(|(id, summary)| {
        let item = doc["index"].get(id)?;
        let (kind, inner) = item["inner"].as_object()?.iter().next()?;
        // Empty for a unit struct or variant. A hidden part shows as a flag, or as a null in the list.
        let shape = inner["kind"].as_object().and_then(|it| it.values().next()).unwrap_or(inner);
        let ids = [&shape["items"], &shape["variants"], &shape["fields"], shape];
        let ids = ids.into_iter().find_map(Value::as_array).map_or(&[][..], Vec::as_slice);
        let is_open = item["attrs"].as_array()?.contains(&"non_exhaustive".into())
            || shape["has_stripped_fields"] == true
            || ids.contains(&Value::Null);
        if is_open || !["trait", "enum", "struct", "variant"].contains(&kind.as_str()) {
            return None;
        }
        let parts = ids.iter().map(|id| &doc["index"][id.to_string()]);
        let names =
            parts.filter(|it| !has_default(&it["inner"])).filter_map(|it| it["name"].as_str());
        // The modules between are private, and may change.
        let path: Vec<_> = summary["path"].as_array()?.iter().filter_map(Value::as_str).collect();
        let name = path[path.len() - 1 - usize::from(kind == "variant")..].join("::");
        Some(format!(
            "whole {kind} {name}: [{}]",
            Vec::from_iter(BTreeSet::from_iter(names)).join(", ")
        ))
    })
}

fn has_default(item: &Value) -> bool {
    item["function"]["has_body"] == true || !item["assoc_const"]["value"].is_null()
}

/// Other crates' items appear under their private modules, which may change, so they lose their paths.
fn line(item: &PublicItem, own_crate: &str) -> String {
    let mut line = String::new();
    let mut tokens = item.tokens().peekable();
    while let Some(token) = tokens.next() {
        let is_foreign_module = matches!(token, Token::Identifier(name) if name != own_crate)
            && !line.ends_with("::")
            && tokens.next_if(|next| next.text() == "::").is_some();
        if !is_foreign_module {
            line += token.text();
        }
    }
    // The bounds of `Send` and `Sync` are derived from private fields, and listed in no fixed order.
    if line.contains(" Send for ") || line.contains(" Sync for ") {
        line.truncate(line.find(" where ").unwrap_or(line.len()));
    }
    line
}
