FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
# The image's Go may be older than go.mod asks for.
ENV GOTOOLCHAIN=auto CGO_ENABLED=0
WORKDIR /src
RUN --mount=type=bind,target=. --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /image/usr/local/bin/millrace ./cmd/millrace
RUN install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && install -d -m 1777 /image/tmp \
    && mkdir -p /image/var/lib /state \
    && echo 'millrace:x:65532:65532::/var/lib/millrace:/sbin/nologin' > /image/etc/passwd

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /state /var/lib/millrace
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV PATH=/usr/local/bin MILLRACE_LISTEN=0.0.0.0:7420 MILLRACE_STATE=/var/lib/millrace
VOLUME /var/lib/millrace
EXPOSE 7420
ENTRYPOINT ["millrace"]
