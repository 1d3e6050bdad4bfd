# A tag such as v1.2.3 makes the whole release. Every address comes from the repository that runs this.
name: release
on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:  # on a branch, a trial that only builds
permissions: {}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {platform: darwin-amd64, runner: macos-15-intel, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
          - {platform: windows-amd64, runner: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: The tag is the source's version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(release/version)"
      - run: rustup toolchain install 1.100 --profile minimal --target "$TARGET" && rustup default 1.100
      - run: release/build built "$TARGET"
      - name: The binary runs
        run: built/taintgate policy test --policy policies/tenants.yaml policies/tests/tenants.yaml
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.platform }}
          path: built

  publish:
    needs: build
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write  # the release and its files
      packages: write  # the image and the chart
    env:
      GH_TOKEN: ${{ github.token }}
      REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: binaries
      - run: release/package binaries files "$REPOSITORY_URL"
      - name: Push the image and the chart
        run: |
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          helm registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          release/push binaries "ghcr.io/$GITHUB_REPOSITORY_OWNER" "$REPOSITORY_URL"
      - name: Publish the files, with the changelog's first section as notes
        run: |
          awk '/^## / { sections++; next } sections == 1' CHANGELOG.md >notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md files/*
