#!/bin/sh
# Starts a desktop, prints `ready`, and exits when its stdin closes.
# Arguments: the display number, the VNC port, the screen size, and the text of the Openbox, Fcitx and Chromium settings.
set -eu

for part in Xtigervnc openbox /usr/share/novnc/core; do
  if ! command -v "$part" >/dev/null && [ ! -d "$part" ]; then
    echo "hb-desktop: there is no $part in this sandbox" >&2
    echo "  help: run \`hb-supervisor image build desktop\`, or install tigervnc-standalone-server, openbox and novnc" >&2
    exit 127
  fi
done

mkdir -p "$XDG_RUNTIME_DIR" "$HOME/.config/fcitx5" "$HOME/.config/chromium/Default" /tmp/.X11-unix
chmod 700 "$XDG_RUNTIME_DIR"
printf %s "$4" >"$HOME/.config/openbox.xml"
printf %s "$5" >"$HOME/.config/fcitx5/profile"
printf '[Behavior]\nShareInputState=All\n' >"$HOME/.config/fcitx5/config"
printf %s "$6" >"$HOME/.config/chromium/Default/Preferences"

# Both ports are on the sandbox's own loopback. The server writes to descriptor 3 once it is up.
# Each program has a pipe of its own. On a shared one, the server's closing it could end the wait for Openbox.
mkfifo "$XDG_RUNTIME_DIR/server-up" "$XDG_RUNTIME_DIR/openbox-up"
Xtigervnc ":$1" -displayfd 3 -listen tcp -noreset -geometry "$3" -depth 24 -s 0 -desktop hb -Log '*:stderr:0' \
  -rfbport "$2" -localhost -SecurityTypes None -AlwaysShared -UseBlacklist=0 \
  -AcceptSetDesktopSize=0 -AcceptCutText=0 -SendCutText=0 3>"$XDG_RUNTIME_DIR/server-up" </dev/null >&2 &
read -r _ <"$XDG_RUNTIME_DIR/server-up"

if command -v dbus-daemon >/dev/null; then
  # The bus has no service directory, so no client can make it start a program.
  echo "<busconfig><listen>$DBUS_SESSION_BUS_ADDRESS</listen><policy context='default'>
    <allow own='*'/><allow send_destination='*'/><allow receive_sender='*'/></policy></busconfig>" >"$XDG_RUNTIME_DIR/bus.xml"
  dbus-daemon --config-file="$XDG_RUNTIME_DIR/bus.xml" --fork </dev/null >&2 || true
fi
if command -v fcitx5 >/dev/null; then
  fcitx5 --verbose='*=1' --disable=clipboard,quickphrase,notificationitem,notifications,kimpanel,wayland,waylandim </dev/null >&2 &
fi
# The session must end if Openbox does: the next app would reuse its X client id, and be taken for the window manager.
{
  openbox --sm-disable --config-file "$HOME/.config/openbox.xml" --startup "sh -c 'echo >$XDG_RUNTIME_DIR/openbox-up'" || true
  echo "hb-desktop: the window manager has ended"
  kill $$
} </dev/null >&2 &
read -r _ <"$XDG_RUNTIME_DIR/openbox-up"

echo ready
cat >/dev/null
