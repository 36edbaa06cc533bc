"""Superset's settings, for a throw-away server on plain HTTP with its data in SQLite."""

SECRET_KEY = "only-for-a-throw-away-server-on-loopback"
PREVENT_UNSAFE_DB_CONNECTIONS = False
TALISMAN_ENABLED = False
RATELIMIT_ENABLED = False

# Its telemetry is a picture from another site, and the released scripts have no switch for it.
OVERRIDE_HTTP_HEADERS = {"Content-Security-Policy": "img-src 'self' data: blob:"}
