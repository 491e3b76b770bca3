# add_subdirectory(DIR), and then target_link_libraries(app PRIVATE @NAME@).
cmake_minimum_required(VERSION 3.16)
project(@NAME@_export C)

# Several exports in one project share the first one's library.
if(NOT TARGET wgpu_native)
  add_library(wgpu_native SHARED IMPORTED GLOBAL)
  set(library "${CMAKE_CURRENT_SOURCE_DIR}/${CMAKE_SHARED_LIBRARY_PREFIX}wgpu_native${CMAKE_SHARED_LIBRARY_SUFFIX}")
  if(WIN32)
    # MinGW links to the DLL itself. MSVC needs the import library of wgpu-native's release.
    set(library "${CMAKE_CURRENT_SOURCE_DIR}/wgpu_native.dll")
    set_target_properties(wgpu_native PROPERTIES IMPORTED_IMPLIB "${library}")
    if(MSVC)
      set_target_properties(wgpu_native PROPERTIES IMPORTED_IMPLIB "${library}.lib")
    endif()
  endif()
  set_target_properties(wgpu_native PROPERTIES IMPORTED_LOCATION "${library}" IMPORTED_NO_SONAME TRUE)
endif()

add_library(@NAME@ STATIC @NAME@.c)
set_target_properties(@NAME@ PROPERTIES C_STANDARD 99 POSITION_INDEPENDENT_CODE ON)
target_include_directories(@NAME@ PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(@NAME@ PUBLIC wgpu_native)
