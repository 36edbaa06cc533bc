# shellcheck shell=bash
# Installs a cargo tool at a fixed version into the user's cache, and puts it on the PATH.

need_cargo_tool() {
  local name=$1 version=$2
  local root=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/$name-$version
  if [ ! -x "$root/bin/$name" ]; then
    say "Installing $name $version into $root"
    # A ready build saves several minutes.
    { [ "${3:-}" = on-conda-forge ] && have micromamba &&
      micromamba create -q -y -p "$root" -c conda-forge "$name=$version"; } ||
      cargo install --quiet --locked --debug --root "$root" "$name@$version"
  fi
  PATH=$root/bin:$PATH
}
