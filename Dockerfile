FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY crates crates
COPY release release
RUN rustup component add llvm-tools && release/optimized

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --create-home --home-dir /var/lib/duta duta
COPY --from=build /source/target/optimized/release/duta /usr/local/bin/duta
USER 10001
# It reads duta.toml from here, and keeps its data directory here.
WORKDIR /var/lib/duta
VOLUME /var/lib/duta
EXPOSE 9000
ENTRYPOINT ["duta"]
CMD ["serve", "duta.toml", "--listen", "0.0.0.0:9000"]
