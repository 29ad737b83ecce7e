# The same files as `make image` packs, for those who have Docker:  docker build -t s3sink .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/build --bin s3sink-operator --bin s3sink-worker && scripts/image-root /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 65532:65532
CMD ["s3sink-operator"]
