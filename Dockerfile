# Both images must be Debian-based, and of the same release.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential libssl-dev pkg-config zlib1g-dev
WORKDIR /src
COPY . .
RUN cargo install --locked --features kafka --path . --root /out

FROM ${RUNTIME_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libssl3 tzdata zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home payonce
COPY --from=build /out/bin/payonce /usr/local/bin/payonce
USER 10001
# Inside a container, loopback would be out of the buyers' reach. The admin listener stays where
# the configuration file puts it.
ENV PAYONCE_SERVER__LISTEN=0.0.0.0:8080
EXPOSE 8080 8081
HEALTHCHECK --interval=10s --timeout=3s \
    CMD curl -fsS --noproxy '*' "http://127.0.0.1:${PAYONCE_SERVER__LISTEN##*:}/healthz"
ENTRYPOINT ["payonce"]
CMD ["serve", "--config", "/etc/payonce/payonce.toml"]
