#!/bin/sh
# Starts Chromium with a new profile, and the DevTools protocol on stdin and stdout. Arguments go to Chromium.
# Before them, --windowed opens a window on the X display instead, and --proxy-localhost sends requests for localhost
# to the proxy too, so that no server inside the sandbox can be reached.
set -eu

is_windowed=
bypass=
while :; do
  case ${1:-} in
    --windowed) is_windowed=yes ;;
    # Port 1 is where the flags below send Chromium's own services.
    --proxy-localhost) bypass='<-loopback>;localhost:1' ;;
    *) break ;;
  esac
  shift
done

# A headless shell is preferred, since it has no background services. Distributions' wrapper scripts
# are skipped, since they add their own flags and API keys.
for browser in \
  /ms-playwright/chromium_headless_shell-*/*/chrome-headless-shell \
  /ms-playwright/chromium_headless_shell-*/*/headless_shell \
  /usr/lib/chromium/chromium-headless-shell \
  /usr/lib64/chromium-browser/headless_shell \
  /usr/lib/chromium/chromium \
  /usr/lib64/chromium-browser/chromium-browser \
  "${HB_BROWSERS:-/ms-playwright}"/chromium_headless_shell-*/*/chrome-headless-shell \
  "${HB_BROWSERS:-/ms-playwright}"/chromium_headless_shell-*/*/headless_shell \
  "${HB_BROWSERS:-/ms-playwright}"/chromium-*/*/chrome \
  /opt/google/chrome/chrome; do
  case $is_windowed$browser in yes*headless*) continue ;; esac
  [ ! -x "$browser" ] || break
done
browser=${HB_CHROMIUM:-$browser}
if [ ! -x "$browser" ]; then
  echo "hb-browser: there is no Chromium in this sandbox${HB_CHROMIUM:+ at $HB_CHROMIUM}" >&2
  echo "  help: use --image browser, install chromium-headless-shell, give --tools, or give its full path with --env HB_CHROMIUM=PATH" >&2
  exit 127
fi

if [ -n "$is_windowed" ]; then
  # The windows of one sandbox share their profile.
  set -- --user-data-dir="$HOME/.config/chromium" "$@"
else
  profile=$(mktemp -d "${HB_PROFILES:-$HOME}/profile.XXXXXX")
  # With these, full Chromium acts as a headless shell does: it saves a PDF, whose viewer cannot be read, and it
  # downloads no dictionary when a field gets the focus.
  mkdir "$profile/Default"
  echo '{"plugins":{"always_open_pdf_externally":true},"browser":{"enable_spellchecking":false},"spellcheck":{"dictionaries":[],"dictionary":""}}' \
    >"$profile/Default/Preferences"
  set -- --headless --remote-debugging-pipe --no-startup-window --user-data-dir="$profile" "$@"
fi

# Over HTTP/1.1, six held writes would use up a site's connections. With TLS to the proxy, http:// sites get HTTP/2.
proxy=${https_proxy:?}
case $proxy in http://127.0.0.1:*) proxy="http=https://${proxy#http://};https=$proxy" ;; esac

# No flag turns off some of full Chromium's services, so those get unreachable addresses. The run's
# CA is in ~/.pki/nssdb, so no flag has to weaken certificate checks.
exec "$browser" \
  --proxy-server="$proxy" \
  ${bypass:+"--proxy-bypass-list=$bypass"} \
  --disable-quic \
  --no-first-run \
  --no-pings \
  --disable-background-networking \
  --disable-breakpad \
  --disable-component-update \
  --disable-default-apps \
  --disable-domain-reliability \
  --disable-extensions \
  --disable-sync \
  --disable-features=AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,Translate \
  --component-updater=url-source=data:, \
  --gaia-url=http://localhost:1 \
  --gcm-checkin-url=data:, \
  --gcm-registration-url=data:, \
  --gcm-mcs-endpoint=https://localhost:1 \
  --password-store=basic \
  --log-level=3 \
  "$@" 3<&0 4>&1 </dev/null >&2
