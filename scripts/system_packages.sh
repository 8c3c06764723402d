# shellcheck shell=bash
# Installs the test dependencies that conda-forge lacks. Sourced by ./dev.

system_packages=(mariadb-server-core mariadb-client-core chromium chromium-driver odbc-postgresql
  odbc-mariadb libevent-2.1-7 libc-ares2)

has_system_packages() {
  PATH=$PATH:/usr/sbin hash mariadbd chromium chromedriver promtool pgbouncer 2>/dev/null &&
    { ! command -v dpkg || dpkg --status odbc-postgresql odbc-mariadb; } &>/dev/null
}

# Uses Debian's packages, through sudo unless the user is root. Starts no service.
ensure_system_packages() {
  local as_root=() download_directory archive
  has_system_packages && return
  command -v apt-get >/dev/null || fail "the tests need programs that are not installed
  fix: install MariaDB's server, Chromium, ChromeDriver, promtool, PgBouncer and the ODBC drivers
  for PostgreSQL and MariaDB"
  echo "Installing system packages for the tests: ${system_packages[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update --quiet >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes \
    --no-install-recommends "${system_packages[@]}" >&2
  # These two packages are only extracted, because installing them would start their services.
  download_directory=$(mktemp --directory)
  (cd "$download_directory" && apt-get download --quiet prometheus pgbouncer >&2)
  for archive in "$download_directory"/*.deb; do
    dpkg-deb --extract "$archive" "$download_directory"
  done
  "${as_root[@]}" install "$download_directory"/usr/{bin/promtool,sbin/pgbouncer} /usr/local/bin
  rm -r "$download_directory"
}
