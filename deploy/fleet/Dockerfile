# From the repository's root: docker build -f deploy/fleet/Dockerfile -t inferry:local .
# Nothing here depends on the architecture, so --platform linux/amd64,linux/arm64 builds both.
ARG SUITE=trixie

FROM debian:${SUITE}-slim AS build
ARG DEBIAN_FRONTEND=noninteractive
WORKDIR /src/inferry
# By itself, so that a change to the sources does not install the compilers again.
COPY deploy/debian/control /src/control/debian/control
RUN apt-get update && apt-get build-dep -y --no-install-recommends /src/control
COPY . .
# A compiler takes up to 1 GB.
ARG JOBS=2
RUN ln -s deploy/debian debian && dpkg-buildpackage -b --no-sign --jobs="$JOBS"

FROM debian:${SUITE}-slim
ARG DEBIAN_FRONTEND=noninteractive
# The user comes first: the package would give it any free number, and volumes need a fixed one.
# Debian's archive keeps only the latest version of a package, so none is pinned.
# hadolint ignore=DL3008
RUN --mount=from=build,source=/src,target=/packages \
    groupadd --gid 990 inferry \
    && useradd --system --uid 990 --gid 990 --home-dir /var/lib/inferry --shell /usr/sbin/nologin inferry \
    && apt-get update \
    && apt-get install -y --no-install-recommends /packages/inferry_*.deb pocl-opencl-icd curl tini \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o inferry -g inferry /var/cache/inferry
COPY deploy/demo/shapes.* /var/lib/inferry/models/

USER 990:990
ENV CACHE_DIRECTORY=/var/cache/inferry
EXPOSE 8000 8001 8002
# The first start compiles each model's kernels.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30m \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8000/v2/health/ready"]
# tini reaps the linker that a killed worker may leave behind.
ENTRYPOINT ["tini", "--", "inferryd"]
CMD ["--listen=0.0.0.0", "/var/lib/inferry/models"]
