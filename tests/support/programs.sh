#!/bin/sh
# Makes sure that the named programs are there. As root on Debian or Ubuntu it installs those that are missing;
# otherwise it says how. `kafka` stands for what a broker needs: a Docker engine, or else Java and Maven.
set -eu

apt="" brew=""
want() { apt="$apt $1" brew="$brew $2"; }
has() { command -v "$1" >/dev/null 2>&1; }
want_java() {
    version=$(javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p')
    [ "${version:-0}" -ge 17 ] || want openjdk-17-jdk-headless openjdk
    has mvn || want maven maven
}

for program in "$@"; do
    case $program in
        kafka) [ -n "${TEST_KAFKA_BROKER:-}" ] || docker info >/dev/null 2>&1 || want_java ;;
        java) want_java ;;
        prometheus) { has prometheus && has promtool; } || want prometheus prometheus ;;
        *) has "$program" || want "$program" "$program" ;;
    esac
done
[ -n "$apt" ] || exit 0

if [ "$(id -u)" = 0 ] && has apt-get; then
    apt-get update -qq
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive exec apt-get install -qq -y --no-install-recommends $apt
fi
echo "Some programs are missing. Install them with one of these, and try again:" >&2
echo "  sudo apt-get install --no-install-recommends$apt" >&2
echo "  brew install$brew" >&2
exit 1
