# mmapd and mmapctl on Debian 12. docs/kubernetes.md explains how to build and run this.
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /build/source
COPY debian/control debian/
RUN apt-get update && apt-get build-dep --yes --no-install-recommends ./
COPY . .
RUN DEB_BUILD_OPTIONS=noautodbgsym dpkg-buildpackage --no-sign --build=binary

FROM $BASE
COPY --from=build /build/mmapd_*.deb /tmp/
# Without the stand-alone sysusers, the package would bring in all of systemd.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates systemd-standalone-sysusers \
        /tmp/mmapd_*.deb \
 && apt-get clean \
 && rm -r /tmp/*.deb /var/lib/apt/lists/*
CMD ["mmapd", "--all", "--log-dir", "/var/log/mmapd"]
