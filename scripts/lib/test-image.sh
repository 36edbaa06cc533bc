# shellcheck shell=bash
# Makes the Docker image that the tests run in, from Debian's packages and with no registry.

# The tests name it too. A change to its packages needs a new tag.
TEST_IMAGE=hb-test:1

need_test_image() (
  set -e
  if docker image inspect "$TEST_IMAGE" >/dev/null 2>&1; then return; fi
  need mmdebstrap=mmdebstrap
  [ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || ! have apt-get || install_packages debian-archive-keyring
  say "Making the Docker image $TEST_IMAGE. This takes about two minutes, once."
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  as_root mmdebstrap --quiet --variant=apt --include=chromium-headless-shell,curl,ca-certificates \
    bookworm >"$scratch/root.tar"
  docker import "$scratch/root.tar" "$TEST_IMAGE" >/dev/null
)
