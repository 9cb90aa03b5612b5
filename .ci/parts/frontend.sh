# shellcheck shell=bash disable=SC2154
need chromium chromium
need chromium-driver chromedriver
need npm npm
need python3-venv python3

frontend_checks() {
    npm ci --no-audit --no-fund
    npm ci --no-audit --no-fund --omit=optional --ignore-scripts --prefix loadtest/peers
    npm run check
    # The published types are the module's own.
    npm run types -- --outDir "$tools/types"
    diff web/payonce.d.ts "$tools/types/payonce.d.ts"

    if ! command -v k6 >/dev/null; then
        micromamba create --quiet --yes --prefix "$tools/k6" --channel conda-forge k6=1.2.3
        ln -sf "$tools/k6/bin/k6" "$tools/bin/"
    fi

    local python=$tools/openapi
    [[ -d $python ]] || python3 -m venv "$python"
    "$python/bin/pip" install --quiet schemathesis==4.32.5 openapi-python-client==0.29.1
    ln -sf "$python"/bin/{schemathesis,openapi-python-client} "$tools/bin/"
}
