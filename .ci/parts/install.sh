# shellcheck shell=bash

# Runs the manual's `cargo install --git` against a repository of our files. It stops at the first
# crate to compile: by then cargo has chosen the package and accepted the lock file.
install_checks() {
    local folder=${tools:?}/install command output
    rm -rf "$folder"
    git init --quiet "$folder/repository"
    git ls-files -z | tar --null -T - -c | tar -x -C "$folder/repository"
    git -C "$folder/repository" add --all --force
    git -C "$folder/repository" -c user.name=ci -c user.email=ci@localhost commit --quiet -m files

    cat >"$folder/no-compiler" <<'END'
#!/bin/sh
case "$*" in *--emit=*) echo "reached the compiler" >&2 && exit 1 ;; esac
exec "$@"
END
    chmod +x "$folder/no-compiler"

    read -ra command < <(grep -o '^cargo install [^#]*--git URL[^#]*' docs/install.md) ||
        { echo "docs/install.md has no 'cargo install --git URL' to run" >&2 && return 1; }
    output=$(RUSTC_WRAPPER=$folder/no-compiler CARGO_INSTALL_ROOT=$folder \
        CARGO_TARGET_DIR=$folder/target "${command[@]/#URL/file://$folder/repository}" 2>&1) || true
    if [[ $output != *"Installing payonce v"*"reached the compiler"* ]]; then
        echo "$output" >&2
        return 1
    fi
}
