# shellcheck shell=bash
# Makes the Docker image that the tests run in: the desktop image, which has the browser's packages, with the other clients added.

# The tests name it too. A change to its packages needs a new tag.
TEST_IMAGE=hb-test:4
PLAYWRIGHT_TEST=1.60.0

# Takes the path of hb-supervisor. It needs tools.sh.
need_test_image() {
  if docker image inspect "$TEST_IMAGE" >/dev/null 2>&1; then return; fi
  need mmdebstrap=mmdebstrap
  [ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || ! have apt-get || install_packages debian-archive-keyring
  [ "$(id -u)" -eq 0 ] || need newuidmap=uidmap
  need_playwright_test "$PLAYWRIGHT_TEST"
  say "Making the Docker image $TEST_IMAGE. This takes a few minutes, once."
  local log modules=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/playwright-test-$PLAYWRIGHT_TEST/lib/node_modules
  if ! log=$(HB_DESKTOP_IMAGE=$TEST_IMAGE "$1" image build desktop --with git,openssh-client,python3,wget --playwright "$modules" 2>&1); then
    say "$log"
    return 1
  fi
}
