#!/bin/sh
# Runs an installer's command line as root if that needs no password, and otherwise prints it.
set -eu
if [ "$(id -u)" = 0 ]; then
    as_root=
elif command -v sudo >/dev/null 2>&1 && sudo -n true 2>/dev/null; then
    as_root=sudo
else
    echo "To install what is missing, run:" >&2
    echo "    sudo sh -c '$1'" >&2
    exit 1
fi
echo "Installing what is missing: $1"
$as_root env DEBIAN_FRONTEND=noninteractive sh -c "$1"
