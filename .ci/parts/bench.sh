# shellcheck shell=bash
need lua-check luacheck

bench_checks() {
    luacheck --quiet --config loadtest/wrk/.luacheckrc loadtest/wrk
}
