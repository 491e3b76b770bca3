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
    # The system's OpenGL driver would load an X library that is too old for this Mesa.
    export __EGL_VENDOR_LIBRARY_FILENAMES=/nonexistent.json
    export VK_DRIVER_FILES VK_ICD_FILENAMES="$VK_DRIVER_FILES"
fi
exec "$@"
