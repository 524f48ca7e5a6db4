# Builds every host's archive and wheel, tests each wheel on its real host and, for a tag, publishes them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    container:
      image: debian:12
      # bubblewrap and qemu's tests make namespaces.
      options: --privileged
    steps:
      - uses: actions/checkout@v5
      - run: scripts/release
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: reference
          path: target/reference

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v5
        with:
          path: built
      - run: python -m pip install --no-index --find-links built/dist reswarm
      - run: python tests/hosts/check.py "$(python -c 'import shutil; print(shutil.which("reswarm"))')" built/reference

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      # PyPI trusts this workflow by its identity, so there is no token to keep.
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - name: Check the sums, and that the tag is the version
        working-directory: dist
        run: |
          sha256sum --check SHA256SUMS
          test -e "reswarm-${GITHUB_REF_NAME#v}-x86_64-unknown-linux-gnu.tar.gz"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --notes "CHANGELOG.md, in each archive, says what is new."
        env:
          GH_TOKEN: ${{ github.token }}
      - run: mkdir wheels && cp dist/*.whl wheels
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
