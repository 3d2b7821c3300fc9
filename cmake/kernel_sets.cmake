# Compiles the kernel loops once for a set, as the object library kernels_<set>. `header` holds the
# set's vectors. With DOT_BYTES the set differs from another only in its `dot`, which takes four
# bytes to a lane, so only the loops that use it are compiled.
function(ranvier_kernel_set set header)
  cmake_parse_arguments(PARSE_ARGV 2 SET "DOT_BYTES" "" "")
  set(all_loops ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/loops)
  set(loops ${all_loops})
  if(SET_DOT_BYTES)
    string(APPEND loops /dot)
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${loops}/*.cpp)
  # See `SkipsSse41`.
  set(skips_sse41 "/(copy|fourier|suppress|float_(depthwise|grid_sample|roi_bin|winograd)).cpp$")
  if(set STREQUAL "sse41")
    list(FILTER sources EXCLUDE REGEX ${skips_sse41})
  elseif(set STREQUAL "generic")
    # Only CPUs without SSE4.1 choose these, so their size counts for more than their speed.
    set(compact ${sources})
    list(FILTER compact EXCLUDE REGEX "${skips_sse41}|/float_gemm.cpp$")
    set(is_generic $<STREQUAL:$<TARGET_PROPERTY:NAME>,kernels_generic>)
    set_source_files_properties(${compact} PROPERTIES
                                COMPILE_OPTIONS $<$<AND:${is_generic},$<CONFIG:Release>>:-Os>
                                COMPILE_DEFINITIONS $<${is_generic}:RANVIER_COMPACT>)
  endif()
  add_library(kernels_${set} OBJECT ${sources})
  target_include_directories(kernels_${set} PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                    ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(kernels_${set} PRIVATE RANVIER_SET=${set}
                             RANVIER_SET_HEADER="${header}"
                             $<$<BOOL:${SET_DOT_BYTES}>:RANVIER_DOT_BYTES>)
  if(RANVIER_SANITIZE)
    target_compile_definitions(kernels_${set} PRIVATE RANVIER_SANITIZED)
  endif()
  # On Arm, g++ would move all of a tile's loads to the front, and then run out of registers.
  target_compile_options(kernels_${set} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>
                                               $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
    # 8-bit depthwise loops share one index between many lines. g++ would give each line its own, and
    # x86 has too few registers for those.
    set_source_files_properties(${all_loops}/dot/integer_depthwise.cpp PROPERTIES COMPILE_FLAGS
                                $<$<CXX_COMPILER_ID:GNU>:-fno-ivopts>)
    # These loops use the whole width of a core, and feel where they begin.
    set_source_files_properties(${all_loops}/paired_gemm.cpp ${all_loops}/sifted_gemm.cpp
                                PROPERTIES COMPILE_FLAGS -falign-loops=64)
  endif()
endfunction()
