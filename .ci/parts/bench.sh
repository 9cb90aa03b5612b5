# shellcheck shell=bash
need lua-check luacheck
need npm npm

bench_checks() {
    luacheck --quiet --config loadtest/wrk/.luacheckrc loadtest/wrk
    cargo fmt --check --manifest-path loadtest/peers/restate/Cargo.toml
    cargo clippy --locked --manifest-path loadtest/peers/restate/Cargo.toml -- -D warnings
    # Without the optional packages, which are Restate's large binaries.
    (cd loadtest/peers && npm ci --ignore-scripts --omit=optional --no-audit --no-fund && npx tsc)
}
