# shellcheck shell=bash
need python3-venv '/usr/lib/python3*/ensurepip'
need nodejs node
need npm npm

# What tests/gateway/providers/outside.rs checks the Stripe connector with.
providers_checks() {
    local folder=${tools:?}/providers
    python3 -m venv "$folder/venv"
    "$folder/venv/bin/pip" install --quiet localstripe==1.15.10 aiohttp==3.14.5
    npm install --silent --ignore-scripts --save-exact --prefix "$folder" \
        stripe@23.4.0 typescript@7.1.2
}
