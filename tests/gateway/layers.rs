//! Reads the source, and holds it to the layers of `docs/architecture.md`.

use std::fs;
use std::path::{Path, PathBuf};

/// Top to bottom. A module may import only those after it.
const LAYERS: &str = "main lib cli app http retention reviews events books actors merchants \
    providers steps store case json error";
/// Each module's tables and views.
const TABLES: [(&str, &str); 4] = [
    (
        "store",
        "order_journal order_timeline money_movements journal_clock journal_shift orders \
        payment_attempts stored_attempts payment_overview refunds stored_refunds refund_overview \
        disputes calls_in_flight unreadable_orders erasures pruned_orders pruned_keys prunings",
    ),
    ("providers", "provider_pauses"),
    ("events", "event_endpoints endpoint_backlogs parked_orders relay_processes skipped_events"),
    (
        "books",
        "merchant_books merchant_providers settlements settlement_lines provider_days \
        provider_transactions differences undecided_payments movements_to_settle \
        pruned_transactions",
    ),
];
/// The journal and the store's views, which events and books may also read.
const SHARED: [&str; 4] =
    ["order_journal", "order_timeline", "money_movements", "payment_overview"];

#[test]
fn imports_go_only_down() {
    let depth = |name: &str| LAYERS.split(' ').position(|layer| layer == name);
    for (path, modules, code) in sources() {
        let own = depth(&modules[0]).unwrap_or_else(|| panic!("{path:?} is in no layer"));
        // One `super` for each module that encloses the code leads to the crate's root.
        let code = code.replace(&"super::".repeat(modules.len()), "crate::");
        for name in code.split("crate::").skip(1).flat_map(first_segments) {
            assert!(depth(name).is_none_or(|it| it >= own), "{path:?} imports {name}");
        }
    }
}

#[test]
fn only_http_names_actix_web() {
    for (path, modules, code) in sources() {
        let may = modules[0] == "http";
        let names = ["actix_web", "actix_http", "actix_cors"].iter().any(|it| code.contains(it));
        assert!(may || !names, "{path:?}");
    }
    assert!(!include_str!("../../crates/platform/Cargo.toml").contains("actix-web"));
}

#[test]
fn the_core_has_no_io() {
    let manifest = include_str!("../../crates/core/Cargo.toml");
    for name in ["actix", "tokio", "postgres", "hyper", "kafka", "payonce-platform"] {
        assert!(!manifest.contains(name), "the core depends on {name}");
    }
    for (path, code) in read_all(Path::new("crates/core/src")) {
        let modules = ["std::fs", "std::io", "std::net", "std::process", "std::thread"];
        assert!(!modules.iter().any(|it| code.contains(it)), "{path:?}");
    }
}

#[test]
fn only_its_owner_runs_sql_on_a_table() {
    let sources = sources();
    for (path, modules, code) in &sources {
        let module = &*modules[0];
        if !TABLES.iter().any(|(owner, _)| *owner == module) {
            assert!(!code.contains("sql!(") && !code.contains("_postgres::Row"), "{path:?}");
        }
        for name in code.split("sql!(\"").skip(1).filter_map(|rest| rest.split('"').next()) {
            let (folder, file) = name.split_once('/').unwrap();
            assert!(folder == module || file == "session", "{path:?} runs {name}");
            let sql = without_comments(Path::new(&format!("sql/{name}.sql")), "--");
            let words: Vec<_> = sql.split(is_separator).filter(|it| !it.is_empty()).collect();
            for pair in words.windows(2) {
                let (keyword, table) = (pair[0], pair[1]);
                let is_read = ["from", "join"].contains(&keyword);
                let owner = TABLES.iter().find(|(_, all)| all.split(' ').any(|it| it == table));
                let may = owner.is_none_or(|(owner, _)| *owner == folder)
                    || (is_read
                        && ["events", "books"].contains(&folder)
                        && SHARED.contains(&table));
                assert!(
                    may || !(is_read || ["into", "update"].contains(&keyword)),
                    "{name} uses {table}"
                );
            }
        }
    }
}

/// Each file in `src`, with its module's path and its code.
fn sources() -> Vec<(PathBuf, Vec<String>, String)> {
    let source = |(path, code): (PathBuf, String)| {
        let module = path.with_extension("");
        let names = module.iter().skip(1).map(|name| name.to_string_lossy().into_owned());
        (path, names.filter(|name| name != "mod").collect(), code)
    };
    read_all(Path::new("src")).into_iter().map(source).collect()
}

fn read_all(path: &Path) -> Vec<(PathBuf, String)> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|it| read_all(&it.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => {
            vec![(path.into(), without_comments(path, "//"))]
        }
        Err(_) => Vec::new(),
    }
}

fn without_comments(path: &Path, comment: &str) -> String {
    let text = fs::read_to_string(path).unwrap();
    text.lines()
        .filter(|line| !line.trim_start().starts_with(comment))
        .collect::<Vec<_>>()
        .join("\n")
}

/// `a::b;` gives `a`, and `{a::{b, c}, d};` gives `a` and `d`.
fn first_segments(path: &str) -> Vec<&str> {
    let (mut starts, mut depth) = (vec![usize::from(path.starts_with('{'))], 0);
    for (index, symbol) in path.char_indices() {
        match symbol {
            '{' => depth += 1,
            '}' => depth -= 1,
            ',' if depth == 1 => starts.push(index + 1),
            _ => {}
        }
        if depth <= 0 {
            break;
        }
    }
    starts.iter().filter_map(|&at| path[at..].trim_start().split(is_separator).next()).collect()
}

fn is_separator(symbol: char) -> bool {
    !symbol.is_alphanumeric() && symbol != '_'
}
