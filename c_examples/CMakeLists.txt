# cmake -S . -B build -DCMAKE_PREFIX_PATH="$(emcompute config --prefix)" && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(EMComputeExamples C)

find_package(EMCompute 7 REQUIRED)

foreach(example vector_add devices mandelbrot)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE EMCompute::EMCompute)
  target_compile_options(${example} PRIVATE -Wall -Wextra -Werror)
endforeach()
