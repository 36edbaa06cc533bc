# shellcheck shell=bash
# Installs tools into the user's cache.

# Installs a cargo tool at a fixed version, and puts it on the PATH.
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

# Installs Playwright Test at a fixed version, with a Node beside it, from conda-forge or else with npm.
need_playwright_test() {
  local version=$1
  local root=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/playwright-test-$version
  [ ! -e "$root/whole" ] || return 0
  say "Installing Playwright Test $version into $root"
  if have micromamba; then
    micromamba create -q -y -p "$root" -c conda-forge "playwright=$version"
  else
    need npm=npm
    npm install --global --silent --prefix "$root" "playwright@$version"
    ln -sf "$(command -v node)" "$root/bin/node"
  fi
  touch "$root/whole"
}

# Installs a PyPI package at a fixed version into a Python of its own, and prints that Python's folder of programs.
python_tool() {
  local name=$1 version=$2
  local root=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/$name-$version
  if [ ! -e "$root/whole" ]; then
    say "Installing $name $version into $root"
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv "$root" && "$root/bin/pip" install --quiet "$name==$version" >&2 && touch "$root/whole" || return 1
  fi
  echo "$root/bin"
}

# Like python_tool, for a large application, with more requirements. uv installs those many times faster than pip.
python_app() {
  local name=$1 version=$2 uv
  local root=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/$name-$version
  if [ ! -e "$root/whole" ]; then
    uv=$(python_tool uv 0.14.0)/uv || return 1
    say "Installing $name $version into $root"
    "$uv" venv --quiet --clear --python python3 "$root" &&
      "$uv" pip install --quiet --python "$root/bin/python" "$name==$version" "${@:3}" &&
      touch "$root/whole" || return 1
  fi
  echo "$root/bin"
}

# Installs a program of conda-forge at a fixed version, and prints its folder of programs.
conda_tool() {
  local name=$1 version=$2
  local root=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/$name-$version
  if [ ! -e "$root/whole" ]; then
    if ! have micromamba; then
      say "$name comes from conda-forge. Install micromamba, then run this again."
      return 1
    fi
    say "Installing $name $version into $root"
    micromamba create -q -y -p "$root" -c conda-forge "$name=$version" >&2 && touch "$root/whole" || return 1
  fi
  echo "$root/bin"
}

# Installs one of the applications of tests/real_apps, and prints its folder of programs.
install_app() {
  case $1 in
  django | wagtail) python_app wagtail 8.1.1 django==5.2.20 ;;
  gitea) conda_tool gitea 1.25.5 ;;
  streamlit) python_app streamlit 1.69.0 ;;
  superset) python_app apache-superset 6.1.0 rich cachetools flask-caching==2.3.1 ;;
  jupyter) python_app jupyterlab 4.7.0 ;;
  esac
}

# Downloads a PyPI package and all that it needs, as wheels for the system's Python. Tests serve them as an index.
need_wheels() {
  local name=$1 version=$2
  local root=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/$name-$version-wheels
  [ ! -e "$root/whole" ] || return 0
  say "Downloading the wheels of $name $version into $root"
  /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  /usr/bin/python3 -m venv "$root/pip"
  "$root/pip/bin/pip" download --quiet --only-binary :all: --dest "$root/wheels" "$name==$version"
  touch "$root/whole"
}

# Installs a PyPI package without what it needs, for the files that it bundles.
need_package_files() {
  local name=$1 version=$2 uv
  local root=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/$name-$version
  [ ! -e "$root/whole" ] || return 0
  uv=$(python_tool uv 0.14.0)/uv
  say "Installing $name $version into $root"
  "$uv" pip install --quiet --no-deps --python python3 --target "$root" "$name==$version"
  touch "$root/whole"
}

# Unpacks Debian's OpenSSH and PostgreSQL servers. Installing them would start both as services of this machine.
need_test_servers() {
  local root=${XDG_CACHE_HOME:-$HOME/.cache}/hb-tools/servers-1 postgres package
  # When root starts sshd, it wants this folder and this user.
  if [ "$(id -u)" -eq 0 ]; then
    mkdir -p /run/sshd
    id sshd >/dev/null 2>&1 || useradd --system --home-dir /run/sshd --shell /usr/sbin/nologin sshd
  fi
  [ ! -e "$root/whole" ] || return 0
  say "Unpacking sshd and PostgreSQL into $root"
  install_packages libwrap0 libxslt1.1 libpq5
  postgres=$(apt-cache depends postgresql | grep -o 'postgresql-[0-9][0-9]*' | head -n 1)
  mkdir -p "$root"
  (cd "$root" && apt-get download -qq openssh-server "$postgres" 2>/dev/null)
  for package in "$root"/*.deb; do
    dpkg-deb --extract "$package" "$root"
  done
  rm "$root"/*.deb
  ln -sfn "usr/lib/postgresql/${postgres#*-}" "$root/postgres"
  touch "$root/whole"
}

# Installs what scripts/cluster runs, and prints each program's path.
cluster_tools() {
  local server client etcd helm
  {
    need socat=socat containerd=containerd runc=runc
    [ -d /usr/lib/cni ] || install_packages containernetworking-plugins
    { have busybox && ! ldd "$(command -v busybox)" >/dev/null 2>&1; } || install_packages busybox-static
  } >&2
  server=$(conda_tool kubernetes-server 1.34) && client=$(conda_tool kubernetes-client 1.34) &&
    etcd=$(conda_tool etcd 3.4) && helm=$(conda_tool kubernetes-helm 4.2) || return 1
  printf '%s\n' "$server"/kube{let,-apiserver,-scheduler,-controller-manager} "$client/kubectl" "$etcd/etcd" "$helm/helm"
}
