# A tag such as v0.1.0 becomes a draft release with the Debian packages. Run by hand, it only builds.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      matrix:
        suite: [bookworm, trixie]
        architecture: [amd64, arm64]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: debian:13
      # To mount /proc in the build's root.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag against the version
        if: github.ref_type == 'tag'
        run: grep -F "inferry (${GITHUB_REF_NAME#v}) " deploy/debian/changelog
      - run: deploy/packages.sh ${{ matrix.suite }}:${{ matrix.architecture }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.suite }}-${{ matrix.architecture }}
          path: build/packages/${{ matrix.suite }}/*.deb
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.deb >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./*.deb SHA256SUMS
