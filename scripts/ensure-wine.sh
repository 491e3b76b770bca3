#!/bin/sh
# Sets up what it takes to build for Windows and to run the result: mingw-w64, Wine, and in FOLDER
# a Windows Python. Usage: ensure-wine.sh FOLDER
set -eu
mkdir -p "$1"
folder=$(cd "$1" && pwd)
has() { command -v "$1" >/dev/null 2>&1; }

if ! { has wine && has xvfb-run && has xauth && has x86_64-w64-mingw32-g++; }; then
    # Without the preloader, Linux now and then puts a process's heap at an address that Wine
    # needs, and that process does not start.
    sh "$(dirname "$0")/apt-install.sh" wine wine64 wine64-preloader xvfb xauth \
        gcc-mingw-w64-x86-64 g++-mingw-w64-x86-64
fi

if [ ! -f "$folder/python/python.exe" ]; then
    has micromamba || { echo "Install micromamba, which fetches a Windows Python." >&2; exit 1; }
    CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --platform win-64 --override-channels \
        --channel conda-forge --prefix "$folder/python" python=3.12
    # Wine 8 lacks a function that this calls. Without it, `platform` finds the same elsewhere.
    rm "$folder/python/DLLs/_wmi.pyd"
fi

export WINEPREFIX="$folder/wine" WINEDEBUG=fixme-all WINEDLLOVERRIDES="mscoree,mshtml="
system=$WINEPREFIX/drive_c/windows/system32

# wineboot can stop part of the way, and then takes what it has left for complete. So each try
# starts from nothing.
make_prefix() {
    rm -rf "$WINEPREFIX"
    xvfb-run -a sh -c 'wineboot --init && winecfg -v win10 && wineserver -w' >"$folder/wineboot.log" 2>&1 &&
        return
    cat "$folder/wineboot.log" >&2
    wineserver -k || true
    return 1
}

if [ ! -f "$WINEPREFIX/ready" ]; then
    make_prefix || make_prefix
    # NumPy needs parts of the C runtime that Wine's own lacks.
    cp "$folder/python/ucrtbase.dll" "$system"
    # Rust's standard library takes its random numbers from a DLL that came with Wine 9.
    [ -f "$system/bcryptprimitives.dll" ] ||
        x86_64-w64-mingw32-gcc -shared -xc - -o "$system/bcryptprimitives.dll" -ladvapi32 <<'END'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(void *, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) {
  return SystemFunction036(data, (ULONG)size);
}
END
    touch "$WINEPREFIX/ready"
fi
