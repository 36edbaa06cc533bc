# shellcheck shell=bash
# Installs what the scripts need from the system's package manager. It never installs Docker.

say() { printf '%s\n' "$*" >&2; }

have() { command -v "$1" >/dev/null 2>&1; }

as_root() {
  if [ "$(id -u)" -eq 0 ]; then
    "$@"
  elif have sudo; then
    sudo "$@"
  else
    say "This needs root, and there is no sudo. Have an administrator run: $*"
    return 1
  fi
}

install_packages() {
  say "Installing system packages: $*"
  if have apt-get; then
    # One unreachable source is no reason to give up on the others.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
  elif have dnf; then
    as_root dnf install -y "$@"
  elif have pacman; then
    as_root pacman -S --needed --noconfirm "$@"
  else
    say "No known package manager was found. Install those packages, then run this again."
    return 1
  fi
}

# Takes PROGRAM=PACKAGE pairs, and installs the packages of the programs that are missing.
need() {
  local pair missing=()
  for pair in "$@"; do
    # A sandbox sees the system's folders, and not the rest of the PATH.
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin have "${pair%%=*}" || missing+=("${pair#*=}")
  done
  [ ${#missing[@]} -eq 0 ] || install_packages "${missing[@]}"
}

# What it takes to build hb, and to run curl in a sandbox.
need_basics() {
  if [ "$(uname -s)" != Linux ]; then
    say "hb runs on Linux only."
    return 1
  fi
  if ! have cargo; then
    say "cargo was not found. Install Rust with rustup, then run this again."
    return 1
  fi
  local compiler=gcc
  if have apt-get; then compiler=build-essential; fi
  need "cc=$compiler" bwrap=bubblewrap curl=curl
}

has_engine() { have docker && docker info >/dev/null 2>&1; }
