FROM docker.io/library/rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN release/build /out

FROM scratch
COPY --from=build /out/taintgate /taintgate
USER 65532:65532
ENTRYPOINT ["/taintgate"]
