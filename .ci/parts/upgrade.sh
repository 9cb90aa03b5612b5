# shellcheck shell=bash
need faketime faketime

# The last commit of 0.1.0, whose databases `serve` upgrades.
released_commit=196b66693e796aec58006394c41a1964942046ae
export RELEASED_PAYONCE=${tools:?}/bin/payonce-0.1.0

upgrade_checks() {
    if [[ -x $RELEASED_PAYONCE ]]; then
        return
    fi
    # A shallow clone lacks the commit, but its remote may have it.
    if git cat-file -e "$released_commit" || git fetch --quiet --no-tags origin "$released_commit"; then
        build_the_release
    else
        echo "WARNING: this checkout lacks 0.1.0, so the upgrade is tested only on a frozen dump" >&2
        test_flags+=(--skip upgrade::after_chaos --skip upgrade::interrupted)
    fi
}

build_the_release() {
    local source target
    target=$(cargo metadata --format-version 1 --no-deps | grep -Po '"target_directory":"\K[^"]+')
    # Outside the repository, or cargo would take it for part of this workspace.
    source=$(mktemp -d)
    git archive "$released_commit" | tar -x -C "$source"
    # The shared target folder builds most dependencies once for both versions. As an example, the
    # program does not replace today's `payonce` there.
    printf '\n[[example]]\nname = "released"\npath = "released.rs"\n' >>"$source/Cargo.toml"
    cp "$source/src/main.rs" "$source/released.rs"
    (cd "$source" && cargo build --locked --example released --target-dir "$target")
    mv "$target/debug/examples/released" "$RELEASED_PAYONCE"
    rm -rf "$source"
}
