# shellcheck shell=bash
need faketime faketime
need prometheus promtool
need pgbouncer /usr/sbin/pgbouncer
export PATH=$PATH:/usr/sbin

console_checks() {
    promtool check rules --lint-fatal config/alerts.yml
    promtool test rules config/alerts-test.yml
}
