# An application that is installed with all that it needs, and runs where there is no Python.
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH="$(emcompute config --prefix)"
#   cmake --build build && cmake --install build --prefix package
cmake_minimum_required(VERSION 3.16)
project(Shipped CXX)

find_package(EMCompute 7 REQUIRED)

add_executable(statistics statistics.cpp)
target_compile_features(statistics PRIVATE cxx_std_17)
target_link_libraries(statistics PRIVATE EMCompute::EMCompute)

install(TARGETS statistics)
emcompute_install_runtime(DESTINATION .)
