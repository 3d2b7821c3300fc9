# What every target of the project is built with.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The kernels unroll their own loops, so -O3 would only cost build time and size.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# No contraction: g++ would fuse even separate intrinsics, and results would differ between CPUs.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wno-psabi)
add_compile_options(-ffunction-sections -fdata-sections)
# Loops and functions stay aligned. Padding before other jumps' targets gains nothing for its size.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-align-jumps>)
# A function's cold part would need unwinding tables of its own.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-reorder-blocks-and-partition>)
add_link_options(LINKER:--gc-sections LINKER:-z,now)
# Packed relocations take a fiftieth of the room. The C library has to know them too.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS LINKER:-z,pack-relative-relocs)
check_cxx_source_compiles("#include <features.h>
static_assert(__GLIBC_PREREQ(2, 36), \"\"); int main() {}" RANVIER_PACKS_RELOCATIONS
                          FAIL_REGEX "pack-relative-relocs ignored")
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(RANVIER_PACKS_RELOCATIONS)
  add_link_options(LINKER:-z,pack-relative-relocs)
endif()
if(RANVIER_WERROR)
  add_compile_options(-Werror)
  # clang warns about what libstdc++ 12's own stable_sort calls.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-error=deprecated-declarations>)
endif()
if(RANVIER_SANITIZE)
  add_compile_options(-fsanitize=${RANVIER_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RANVIER_SANITIZE})
endif()

find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/header_libraries.cmake)

# With RANVIER_UNITY, compiles a target's sources one folder at a time, which parses the headers once
# and takes less than half as long. So a file-local name must be unique within its folder. A file
# with flags of its own stays alone.
function(ranvier_unify target)
  if(NOT RANVIER_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
