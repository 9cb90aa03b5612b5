# shellcheck shell=bash

install_checks() {
    local folder
    # Outside the repository, or cargo would take the unpacked packages for part of its workspace.
    folder=$(mktemp -d)
    manual_installs "$folder"
    rm -rf "$folder"

    # --workspace keeps the dependencies' features as the other checks have them, so that only
    # the gateway is built again.
    local without_tools=(--locked --workspace --no-default-features --test without_tools)
    cargo clippy "${without_tools[@]}" --lib --bins -- -D warnings
    cargo test "${without_tools[@]}"
    # Alone, it must not rely on a library feature that only a tool turns on.
    cargo check --locked -p payonce --no-default-features
    if cargo tree --locked -p payonce --no-default-features --edges normal |
        grep -E 'payonce-(sandbox|storm|testkit)| fail v'; then
        echo "the gateway depends on a tool or on fail points" >&2 && return 1
    fi
}

# Runs the manual's three ways to install, on a copy of our files.
manual_installs() { # FOLDER
    local folder=$1 repository=$1/repository file embedded
    git init --quiet "$repository"
    git ls-files -z | tar --null -T - -c | tar -x -C "$repository"
    git -C "$repository" add --all --force
    git -C "$repository" -c user.name=ci -c user.email=ci@localhost commit --quiet -m files
    (cd "$repository" && cargo package --quiet --locked --workspace --no-verify --target-dir ../made)
    mkdir "$folder/packages"
    cp "$folder"/made/package/*.crate "$folder/packages"

    cat >"$folder/no-compiler" <<'END'
#!/bin/sh
case "$*" in *--emit=*) echo "reached the compiler" >&2 && exit 1 ;; esac
exec "$@"
END
    chmod +x "$folder/no-compiler"
    reaches_the_compiler "$folder" packages 'from the repository at URL'
    reaches_the_compiler "$folder" repository 'from a checkout'
    reaches_the_compiler "$folder" packages 'from the packages'

    grep -rPo --include='*.rs' 'include_(str|bytes)!\("\K[^"]+' "$folder/packages" |
        while IFS=: read -r file embedded; do
            [[ -f $(dirname "$file")/$embedded ]] ||
                { echo "$file embeds $embedded, which its package lacks" >&2 && exit 1; }
        done
}

# Runs the manual's command that ends in this comment, up to the first crate to compile. By then
# cargo has chosen the package and found all its dependencies.
reaches_the_compiler() { # FOLDER, the subfolder to run in, COMMENT
    local command output
    command=$(grep "# $3\$" docs/install.md) ||
        { echo "docs/install.md has no command marked '$3'" >&2 && return 1; }
    output=$(cd "$1/$2" && RUSTC_WRAPPER=$1/no-compiler CARGO_INSTALL_ROOT=$1 \
        CARGO_TARGET_DIR=$1/target sh -c "${command/URL/file://$1/repository}" 2>&1) || true
    if [[ $output != *"Installing payonce v"*"reached the compiler"* ]]; then
        echo "$output" >&2
        return 1
    fi
}
