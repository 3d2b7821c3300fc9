ranvier_header_library(fmt_headers fmt/core.h libfmt-dev)
ranvier_header_library(flatbuffers_headers flatbuffers/flatbuffers.h libflatbuffers-dev)
ranvier_header_library(protozero_headers protozero/pbf_reader.hpp libprotozero-dev)
ranvier_header_library(opencl_headers CL/cl.h opencl-c-headers)

# The engine, with its internals in reach of the tests and of each shipped library.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS *.cpp)
set(nnapi_sources ${engine_sources})
list(FILTER nnapi_sources INCLUDE REGEX "/src/(api|import)/nnapi/[^/]*$")
list(REMOVE_ITEM engine_sources ${nnapi_sources})
list(FILTER engine_sources EXCLUDE REGEX "/kernels/loops/|/src/api/tflite_c/[^/]*$")

# Code that runs once for each model, or only to report on it, is compiled to be small.
set(compact_folders "import(/builder|/onnx|/tflite)?|inspect|passes|backends/opencl(/operators)?")
set(compact_files
    api/builder api/inspect api/load_model api/model api/program
    base/big_cores base/cpu_count base/format base/system_file
    graph/byte_functions graph/control_flow graph/foreseen_shapes graph/imported_model
    graph/known_shapes graph/prune graph/widen_float16
    runtime/backend_list runtime/node_support runtime/offload_cost runtime/placement runtime/settings)
list(JOIN compact_files "|" compact_files)
set(compact_paths "/src/((${compact_folders})/[^/]*|(${compact_files}).cpp)$")
set(compact_sources ${engine_sources})
list(FILTER compact_sources INCLUDE REGEX ${compact_paths})
list(FILTER engine_sources EXCLUDE REGEX ${compact_paths})
add_library(ranvier_compact OBJECT ${compact_sources})
target_compile_options(ranvier_compact PRIVATE $<$<CONFIG:Release>:-Os>)
add_library(ranvier_engine OBJECT ${engine_sources})
# The time goes in the kernels. By default, g++ would let inlining add two fifths to the rest.
target_compile_options(ranvier_engine PRIVATE
                       $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=10>)
foreach(part ranvier_engine ranvier_compact)
  target_include_directories(${part} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                            ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${part} PUBLIC fmt_headers flatbuffers_headers Threads::Threads)
  target_link_libraries(${part} PRIVATE protozero_headers opencl_headers ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(ranvier_engine INTERFACE $<TARGET_OBJECTS:ranvier_compact>)
add_dependencies(ranvier_engine ranvier_compact) # Make does not infer it from those objects.
set_source_files_properties(api/version.cpp api/nnapi/device.cpp PROPERTIES COMPILE_DEFINITIONS
                            RANVIER_VERSION="${PROJECT_VERSION}")
set_source_files_properties(base/format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
include(inspect/profile_page.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/opencl_kernels.cmake)
ranvier_unify(ranvier_engine)
ranvier_unify(ranvier_compact)

include(${PROJECT_SOURCE_DIR}/cmake/kernel_sets.cmake)
function(ranvier_engine_kernels set header)
  ranvier_kernel_set(${set} backends/cpu/kernels/${header} ${ARGN})
  target_link_libraries(ranvier_kernels PRIVATE kernels_${set})
endfunction()
add_library(ranvier_kernels STATIC)
target_link_libraries(ranvier_engine PUBLIC ranvier_kernels)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  ranvier_engine_kernels(generic generic/generic.h)
  ranvier_engine_kernels(neon arm/neon.h)
  ranvier_engine_kernels(dotprod arm/neon.h DOT_BYTES)
  ranvier_engine_kernels(i8mm arm/neon.h DOT_BYTES)
  target_compile_definitions(kernels_i8mm PRIVATE RANVIER_I8MM)
else()
  ranvier_engine_kernels(generic x86/sse2.h)
  ranvier_engine_kernels(sse41 x86/sse41.h)
  ranvier_engine_kernels(avx2 x86/avx2.h)
  ranvier_engine_kernels(avxvnni x86/avx2.h DOT_BYTES)
  ranvier_engine_kernels(avx512 x86/avx512.h)
  ranvier_engine_kernels(avx512vnni x86/avx512.h DOT_BYTES)
endif()

# It parses no number from text, and the locale for that would need FlatBuffers' library linked.
set_source_files_properties(import/tflite/named_options.cpp PROPERTIES COMPILE_DEFINITIONS
                            FLATBUFFERS_LOCALE_INDEPENDENT=0)

add_library(ranvier SHARED)
add_library(ranvier::ranvier ALIAS ranvier)
target_link_libraries(ranvier PRIVATE ranvier_engine)
target_include_directories(ranvier INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(ranvier INTERFACE cxx_std_20)
set(ranvier_exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
# The pool's threads run the library's code until the process ends, so it is never unloaded.
target_link_options(ranvier PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions
                    LINKER:--version-script=${ranvier_exports})
set_target_properties(ranvier PROPERTIES LINK_DEPENDS ${ranvier_exports} VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR})

# The Android Neural Networks API. Programs look for exactly this name, so it carries no version.
add_library(neuralnetworks SHARED ${nnapi_sources})
ranvier_unify(neuralnetworks)
add_library(ranvier::neuralnetworks ALIAS neuralnetworks)
target_link_libraries(neuralnetworks PRIVATE ranvier_engine)
target_include_directories(neuralnetworks
                           INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(nnapi_exports ${CMAKE_CURRENT_SOURCE_DIR}/api/nnapi/exports.map)
target_link_options(neuralnetworks PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${nnapi_exports})
set_target_properties(neuralnetworks PROPERTIES LINK_DEPENDS ${nnapi_exports})

# TensorFlow Lite's C API, under its name. Its calls to its own functions stay within it, even if
# the process has loaded the original too.
file(GLOB tflite_c_sources CONFIGURE_DEPENDS api/tflite_c/*.cpp)
add_library(tensorflowlite_c SHARED ${tflite_c_sources})
ranvier_unify(tensorflowlite_c)
add_library(ranvier::tensorflowlite_c ALIAS tensorflowlite_c)
target_link_libraries(tensorflowlite_c PRIVATE ranvier_engine)
target_include_directories(tensorflowlite_c
                           INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(tflite_c_exports ${CMAKE_CURRENT_SOURCE_DIR}/api/tflite_c/exports.map)
target_link_options(tensorflowlite_c PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions
                    LINKER:--version-script=${tflite_c_exports})
set_target_properties(tensorflowlite_c PROPERTIES LINK_DEPENDS ${tflite_c_exports})
