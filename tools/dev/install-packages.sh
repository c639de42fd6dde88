#!/bin/sh
# Installs the Debian packages that are missing, of those below and those given as arguments.
# A shell script, since Python may be one of them.
set -eu

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get; assuming that the tools in docs/development.md are installed."
  exit 0
fi

missing=
need() {
  for package; do
    if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
      missing="$missing $package"
    fi
  done
}

need "$@" clang-22 lld-22 clang-format-22 clang-tidy-22 \
  llvm-22-dev llvm-22-tools libmlir-22-dev mlir-22-tools \
  libz3-dev libzstd-dev zlib1g-dev libgtest-dev libgmock-dev
# These may come from anywhere. nvcc needs g++ to preprocess.
command -v cmake >/dev/null || need cmake
command -v ninja >/dev/null || need ninja-build
command -v ccache >/dev/null || need ccache
command -v g++ >/dev/null || need g++
"${PYTHON:-python3}" - 2>/dev/null <<'END' || need python3 python3-venv python3-dev
import ensurepip, pathlib, sysconfig
assert pathlib.Path(sysconfig.get_path("include"), "Python.h").exists()
END

[ -n "$missing" ] || exit 0

sudo=
if [ "$(id -u)" -ne 0 ]; then
  sudo=sudo
  if ! { command -v sudo >/dev/null && sudo true; }; then
    echo "error: packages are missing, and installing them needs root. As root, run:" >&2
    echo "  apt-get update && apt-get install --no-install-recommends$missing" >&2
    exit 1
  fi
fi

echo "Installing$missing"
# One unreachable third-party source fails the update, although Debian's lists did arrive.
$sudo apt-get update -qq || echo "warning: some package lists could not be updated" >&2
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
