# An application with a renderer of its own, and no Python.
#
#   python ../../examples/export.py exports
#   cmake -S . -B build -DEXPORT="$PWD/exports/c" && cmake --build build
#   build/draw exports/c/pattern.bin picture.ppm
cmake_minimum_required(VERSION 3.16)
project(Draw C)

add_subdirectory("${EXPORT}" pattern)
add_executable(draw draw.c)
target_link_libraries(draw PRIVATE pattern)
