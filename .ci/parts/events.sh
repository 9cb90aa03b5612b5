# shellcheck shell=bash
need kcat kcat
# librdkafka is built from source.
need pkg-config pkg-config
need libssl-dev /usr/include/openssl/ssl.h
need zlib1g-dev /usr/include/zlib.h

# Every other check runs with Kafka on, and the default build has it off.
events_checks() {
    cargo clippy --locked --workspace --all-targets -- -D warnings
    cargo test --locked --workspace --test gateway events::a_build_without_kafka
}
