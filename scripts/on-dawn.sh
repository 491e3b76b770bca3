#!/bin/sh
# Runs a command with Dawn as the implementation. If Dawn accepts none of the system's drivers, it
# gets conda-forge's Mesa, which is installed in FOLDER. Usage: on-dawn.sh EMCOMPUTE FOLDER COMMAND...
set -eu
emcompute=$1
mkdir -p "$(dirname "$2")"
folder=$(cd "$(dirname "$2")" && pwd)/$(basename "$2")
shift 2
export EMCOMPUTE_IMPLEMENTATION=dawn

if ! "$emcompute" info >/dev/null 2>&1; then
    drivers=$folder/share/vulkan/icd.d
    if [ ! -d "$drivers" ]; then
        command -v micromamba >/dev/null ||
            { echo "Dawn finds no adapter. Install micromamba, which fetches a newer Mesa." >&2; exit 1; }
        micromamba create --quiet --yes --override-channels --channel conda-forge \
            --prefix "$folder" "mesa-lavapipe>=26"
    fi
    VK_DRIVER_FILES=$(ls "$drivers"/lvp_icd*.json)
    # A process that loads OpenGL first would get the system's XCB, which is too old for this Mesa.
    mkdir -p "$folder/xcb"
    ln -sf "$folder"/lib/libxcb*.so.* "$folder/xcb"
    export LD_LIBRARY_PATH="$folder/xcb${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    export VK_DRIVER_FILES VK_ICD_FILENAMES="$VK_DRIVER_FILES"
fi
exec "$@"
