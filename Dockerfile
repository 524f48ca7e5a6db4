# An image for `reswarm worker`. docs/fleet.md says how to deploy it.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --features fleet && strip target/release/reswarm
RUN apt-get update && apt-get install -y --no-install-recommends python3 && python3 scripts/licences.py "$(rustc --print host-tuple)" >THIRD-PARTY.txt

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/reswarm /usr/local/bin/
COPY --from=build /source/LICENSE /source/NOTICE /source/THIRD-PARTY.txt /usr/share/doc/reswarm/
# It writes only under /tmp.
ENV RESWARM_HOME=/tmp/reswarm
USER 65532:65532
ENTRYPOINT ["reswarm"]
CMD ["worker"]
