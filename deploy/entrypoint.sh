#!/bin/sh
# Runs its arguments with the image's compiled kernels.
set -e

# numba keys its cache by CPU, so the kernels are compiled for a whole family of them. On an x86 without AVX2
# that key differs from the image's, and they are compiled again at the start.
if grep -qw avx2 /proc/cpuinfo; then family=x86-64-v3; else family=generic; fi
export NUMBA_CPU_NAME="${NUMBA_CPU_NAME:-$family}" NUMBA_CPU_FEATURES=""

# numba will not read a cache that it cannot write to, and the image's own files are read-only.
export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/kernels"
shipped="$(dirname "$0")/kernels"
if [ -d "$shipped" ]; then mkdir -p "$NUMBA_CACHE_DIR" && cp -Rf "$shipped/." "$NUMBA_CACHE_DIR"; fi

exec "$@"
