# Builds a release for amd64 and arm64 when a version is tagged, signs it, and publishes it.
# It needs the variable IMAGE_REPOSITORY, and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest system on offer, so that the plugin runs on the most.
          - {architecture: amd64, runner: ubuntu-22.04}
          - {architecture: arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Build
        run: |
          grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml || { echo "The tag is not the version in Cargo.toml"; exit 1; }
          rustup update stable
          sudo -E env "PATH=$PATH" make dist "IMAGE=$REPOSITORY:${GITHUB_REF_NAME#v}"
          sudo mv dist/s3sink-image.tar "dist/s3sink-image-${{ matrix.architecture }}.tar"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: dist/*s3sink*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v4
      # One after the other, since both have the chart and the base.
      - uses: actions/download-artifact@v4
        with: {name: arm64, path: dist}
      - uses: actions/download-artifact@v4
        with: {name: amd64, path: dist}
      - uses: sigstore/cosign-installer@v3
      - name: Push and sign the image
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          image=$REPOSITORY:${GITHUB_REF_NAME#v}
          docker login "${REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          for architecture in amd64 arm64; do
            skopeo copy "docker-archive:dist/s3sink-image-$architecture.tar" "docker://$image-$architecture"
          done
          docker manifest create "$image" "$image-amd64" "$image-arm64"
          digest=$(docker manifest push "$image" | tail -n 1)
          cosign sign --yes --recursive "$REPOSITORY@$digest"
      - name: Sign the checksums and publish
        env:
          GH_TOKEN: ${{ github.token }}
          RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
        run: |
          scripts/dist-index dist
          cosign sign-blob --yes --bundle dist/SHA256SUMS.bundle dist/SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
