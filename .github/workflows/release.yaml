# This workflow has never been run. It has only been checked with actionlint.
# docs/guides/development.md lists the repository variables that it reads.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      version: ${{ steps.names.outputs.version }}
      repository: ${{ steps.names.outputs.repository }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Check the tag and the variables
        id: names
        run: |
          : "${REGISTRY:?Set the repository variable REGISTRY to the host of the container registry.}"
          version=$(python -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::pyproject.toml has version $version, so the tag must be v$version."
            exit 1
          fi
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "repository=$REGISTRY/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"
      - run: .ci/run
        env:
          BERTH_CHROMIUM: /usr/bin/google-chrome
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # Each architecture on a runner of its own, since compiling the kernels under emulation is slow.
  image:
    needs: build
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
    env:
      ENGINE: docker
      IMAGE: ${{ needs.build.outputs.repository }}:${{ needs.build.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make image BUILD_FLAGS="--label=org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: make smoke
      - run: docker save --output image.tar "$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.arch }}
          path: image.tar
          retention-days: 1

  # The jobs that may write run none of the project's code or dependencies.
  registry:
    needs: [build, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    env:
      REPOSITORY: ${{ needs.build.outputs.repository }}
      VERSION: ${{ needs.build.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          sparse-checkout: manifests/chart
      - uses: actions/download-artifact@v4
        with:
          pattern: image-*
      - name: Sign in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      - name: Push the image
        run: |
          for arch in amd64 arm64; do
            docker load --input "image-$arch/image.tar"
            docker push "$REPOSITORY:$VERSION-$arch"
          done
          docker buildx imagetools create --tag "$REPOSITORY:$VERSION" "$REPOSITORY:$VERSION"-{amd64,arm64}
      - name: Push the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(REPOSITORY) | (.image.repository | key) head_comment = ""' manifests/chart/values.yaml
          helm package manifests/chart
          helm push "berth-$VERSION.tgz" "oci://$REPOSITORY/charts"

  github-release:
    needs: registry
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --notes "See CHANGELOG.md."

  pypi:
    if: vars.PUBLISH_TO_PYPI == 'true'
    needs: registry
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
