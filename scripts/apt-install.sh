#!/bin/sh
# Installs Debian packages if that is allowed, and otherwise says how. Usage: apt-install.sh NAME...
set -eu
command -v apt-get >/dev/null 2>&1 || { echo "Install your system's packages of: $*" >&2; exit 1; }
exec sh "$(dirname "$0")/as-root.sh" "apt-get update && apt-get install -y --no-install-recommends $*"
