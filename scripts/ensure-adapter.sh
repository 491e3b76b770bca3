#!/bin/sh
# Installs Mesa's software driver if there is no adapter for a back end.
# Usage: ensure-adapter.sh EMCOMPUTE vulkan|opengl
set -eu
emcompute=$1
backend=$2

has_adapter() { "$emcompute" info --backend "$backend" >/dev/null 2>&1; }
has() { command -v "$1" >/dev/null 2>&1; }

has_adapter && exit 0

if has apt-get; then
    install="apt-get update && apt-get install -y --no-install-recommends"
    vulkan="mesa-vulkan-drivers" opengl="libegl1 libegl-mesa0 libgl1-mesa-dri libgles2"
elif has dnf; then
    install="dnf install -y"
    vulkan="mesa-vulkan-drivers vulkan-loader" opengl="mesa-libEGL mesa-dri-drivers"
elif has pacman; then
    install="pacman -S --noconfirm"
    vulkan="vulkan-swrast vulkan-icd-loader" opengl="mesa"
elif has zypper; then
    install="zypper install -y"
    vulkan="libvulkan_lvp libvulkan1" opengl="Mesa-libEGL1 Mesa-dri"
else
    echo "No $backend adapter was found. Install your GPU's driver, or Mesa's software driver." >&2
    exit 1
fi
if [ "$backend" = vulkan ]; then install="$install $vulkan"; else install="$install $opengl"; fi

echo "No $backend adapter was found. Mesa has a software driver." >&2
sh "$(dirname "$0")/as-root.sh" "$install"
has_adapter || "$emcompute" info --backend "$backend"
