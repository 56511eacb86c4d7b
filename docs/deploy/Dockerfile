# From the repository's root: docker build -f docs/deploy/Dockerfile -t lockstep-server .
FROM rust:1.94-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package lockstep-server --features web && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/lockstep-server /usr/local/bin/lockstep-server
COPY --from=build --chown=65532:65532 /data /data
ENV LOCKSTEP_LISTEN=0.0.0.0:7777 \
    LOCKSTEP_KEY_FILE=/data/server.key \
    LOCKSTEP_LOG_FORMAT=json
VOLUME /data
EXPOSE 7777/udp
# For browsers, once LOCKSTEP_WEB_LISTEN is 0.0.0.0:7778.
EXPOSE 7778/udp 7778/tcp
ENTRYPOINT ["/usr/local/bin/lockstep-server"]
