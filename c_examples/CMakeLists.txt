# cmake -S . -B build -DCMAKE_PREFIX_PATH="$(emcompute config --prefix)" && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(EMComputeExamples C CXX)

find_package(EMCompute 7 REQUIRED)

set(CMAKE_CXX_STANDARD 17)

foreach(source vector_add.c devices.c mandelbrot.c resident.c mlp.c nbody.cpp image_filter.cpp gpt2.cpp
               finite_elements.cpp sentences.cpp training.cpp)
  get_filename_component(example ${source} NAME_WE)
  add_executable(${example} ${source})
  target_link_libraries(${example} PRIVATE EMCompute::EMCompute m)
  target_compile_options(${example} PRIVATE -Wall -Wextra -Werror)
endforeach()
