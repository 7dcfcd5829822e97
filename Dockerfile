# The worker, for docker-compose.yml and deploy/. See docs/guides/deploy.md.
FROM golang:1.26.4-trixie AS build
# A static binary, because the worker copies itself into the pods and nodes that send a load.
ENV CGO_ENABLED=0 GOBIN=/out
RUN go install github.com/rakyll/hey@v0.1.5
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go install -ldflags='-s -w' ./cmd/longhaul

FROM mambaorg/micromamba:2.3.2 AS micromamba

FROM debian:13.4-slim
# curl is for health checks, git for install_operator, and procps for Ray.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git procps wrk \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/longhaul longhaul
# With this, the first test that needs Ray or Locust installs it on the volume.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001
# An open run belongs to this folder, so it must outlive the container.
VOLUME /var/lib/longhaul
ENV HOME=/var/lib/longhaul LONGHAUL_HOME=/var/lib/longhaul/home LONGHAUL_CACHE=/var/lib/longhaul/cache
EXPOSE 9090
ENTRYPOINT ["longhaul"]
CMD ["worker", "--listen=:9090", "--log-format=json"]
