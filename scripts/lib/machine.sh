# shellcheck shell=bash
# A second machine for tests: namespaces and cgroups of its own, with no route out. It needs root and cgroup v1.
# It cannot see this machine's /run, so not its engine either, and only its own network's sysctls are writable.
# The script that uses this sets $folder, defines `services`, and calls machine_init for the command `init`.
# shellcheck disable=SC2154

CONTROLLERS="blkio cpu cpuacct cpuset devices freezer memory pids systemd"

# Waits for a command to succeed.
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@" >/dev/null 2>&1; do
    [ "$SECONDS" -lt "$deadline" ] || { say "Gave up waiting for $what. The logs are in $folder/log."; return 1; }
    sleep 0.2
  done
}

# issue NAME SUBJECT: a certificate for servers and clients. The first one is the CA.
issue() {
  local signed=()
  [ "$1" = ca ] || signed=(-CA "$folder/ca.pem" -CAkey "$folder/ca.key" -addext basicConstraints=CA:FALSE
    -addext 'extendedKeyUsage=serverAuth,clientAuth' -addext "subjectAltName=IP:127.0.0.1${3:+,IP:$3}")
  openssl req -x509 -days 7 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj "$2" "${signed[@]}" \
    -out "$folder/$1.pem" -keyout "$folder/$1.key" 2>/dev/null
}

can_make_machine() { [ "$(id -u)" -eq 0 ] && [ -d /sys/fs/cgroup/memory ]; }

machine_prepare() {
  if ! can_make_machine; then
    say "This needs root, and cgroup v1."
    return 1
  elif [ -e "$folder" ]; then
    say "$folder exists. Name a new folder, or run: $0 down $folder"
    return 1
  fi
  need socat=socat ip=iproute2 openssl=openssl python3=python3 containerd=containerd runc=runc
  mkdir -p "$folder"/{log,var/lib,var/log}
  chmod 711 "$folder"
  local controller own file
  for controller in $CONTROLLERS; do
    own=/sys/fs/cgroup/$controller/$(grep -E "^[0-9]+:(name=)?$controller:" /proc/self/cgroup | cut -d : -f 3-)
    mkdir "$own/hb-test-$$"
    echo "$own/hb-test-$$" >>"$folder/cgroups"
    [ "$controller" != cpuset ] || for file in cpuset.cpus cpuset.mems; do cat "$own/$file" >"$own/hb-test-$$/$file"; done
  done
  issue ca /CN=test
}

# Runs a command in the background, in the machine's cgroups, so that machine_down ends it.
detach() {
  (
    while read -r cgroup; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done <"$folder/cgroups"
    exec setsid --fork "$@" </dev/null >>"$folder/log/machine" 2>&1
  )
}

machine_start() {
  detach unshare --cgroup --ipc --mount --net --pid --uts --fork --kill-child "$0" init "$folder"
}

machine_init() {
  [ $$ -eq 1 ] || { say "Use: $0 up FOLDER"; return 1; }
  cut -d ' ' -f 4 /proc/self/stat >"$folder/pid"
  mount -t proc proc /proc
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  umount --recursive --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in $CONTROLLERS; do
    mount --mkdir -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
  done
  mount -t tmpfs tmpfs /run
  mount --bind "$folder/var/lib" /var/lib
  mount --bind "$folder/var/log" /var/log
  # Nothing of the tests is here, as on a machine that is really another.
  mount --rbind "$folder" /mnt
  mount -t tmpfs tmpfs /tmp
  mount --mkdir --rbind /mnt "$folder"
  mount --make-rshared /
  hostname node
  ip link set lo up
  services
  wait
}

# Starts one of the machine's programs, with a log of its own.
service() { "$@" >>"$folder/log/$(basename "$1")" 2>&1 & }

inside() { nsenter --target "$(cat "$folder/pid")" --mount --net --pid "$@"; }

# Has a free port of this machine's loopback lead to the given port of the other's, and prints it.
forward() {
  local port socket=$folder/port-$1
  port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  await "the machine" test -s "$folder/pid"
  # A block must fit in the Unix socket's buffer. Otherwise both ends can wait to write, and neither reads.
  detach nsenter --target "$(cat "$folder/pid")" --net socat -b 65536 -t 60 "UNIX-LISTEN:$socket,fork,backlog=256" "TCP:127.0.0.1:$1,nodelay"
  detach socat -b 65536 -t 60 "TCP-LISTEN:$port,bind=127.0.0.1,fork,nodelay,backlog=256" "UNIX:$socket"
  echo "$port"
}

machine_down() {
  [ -e "$folder" ] || return 0
  [ -s "$folder/cgroups" ] || { say "$folder was not made by: $0 up"; return 1; }
  while read -r cgroup; do await "the end of its processes" remove_cgroup "$cgroup"; done <"$folder/cgroups"
  rm -rf --one-file-system "$folder"
}

remove_cgroup() {
  [ -d "$1" ] || return 0
  xargs --no-run-if-empty kill -KILL <"$1/cgroup.procs" || true
  find "$1" -depth -type d -exec rmdir {} +
}
