include(${PROJECT_SOURCE_DIR}/cmake/googletest.cmake)

# Tests are mostly set-up code, which is not worth the time that optimising it takes.
add_compile_options(-O1)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support OBJECT ${support_sources})
ranvier_unify(test_support)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC ranvier_engine GTest::gtest GTest::gmock)
target_compile_definitions(test_support PRIVATE RANVIER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

find_program(RANVIER_TEST_PYTHON python3 HINTS /usr/bin REQUIRED
             DOC "A Python with the packages of scripts/test-requirements.txt")

if(RANVIER_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(RANVIER_BUILD_PYTHON)
  add_subdirectory(python)
endif()

# One program, FOLDER_tests, for each folder.
function(ranvier_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  ranvier_unify(${folder}_tests)
  target_link_libraries(${folder}_tests PRIVATE test_support ranvier_engine GTest::gtest_main)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       NO_PRETTY_VALUES PROPERTIES LABELS ${folder})
endfunction()

ranvier_tests(ops)
ranvier_tests(builder)

find_package(nlohmann_json REQUIRED)
ranvier_tests(models)
target_link_libraries(models_tests PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(nnapi)
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(onnx_peers)
  add_subdirectory(tflite_peers)
endif()

ranvier_tests(kernels)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  ranvier_kernel_set(emulated512 ${CMAKE_CURRENT_SOURCE_DIR}/kernels/emulated512.h)
  ranvier_kernel_set(emulated512vnni ${CMAKE_CURRENT_SOURCE_DIR}/kernels/emulated512.h DOT_BYTES)
  ranvier_kernel_set(evexvnni backends/cpu/kernels/x86/avx2.h DOT_BYTES)
  target_compile_definitions(kernels_evexvnni PRIVATE RANVIER_EVEX_VNNI)
  target_link_libraries(kernels_tests PRIVATE kernels_emulated512 kernels_emulated512vnni
                                              kernels_evexvnni)
endif()
ranvier_tests(import)
target_link_libraries(import_tests PRIVATE protozero_headers)
ranvier_tests(runtime)
add_subdirectory(tflite_c)
ranvier_tests(reliability)
target_link_libraries(reliability_tests PRIVATE nnapi_client neuralnetworks tensorflowlite_c)
if(RANVIER_BUILD_CLI)
  add_subdirectory(fuzz)
endif()
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(opencl)
endif()

if(NOT RANVIER_SANITIZE)
  include(emulated.cmake)
endif()

# These hold for the compiler that releases are built with.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT RANVIER_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
   AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_test(NAME package.library_is_under_5_mb
           COMMAND ${CMAKE_COMMAND} -DSTRIP=${CMAKE_STRIP} -DLIBRARY=$<TARGET_FILE:ranvier>
                   -DSTRIPPED=${CMAKE_CURRENT_BINARY_DIR}/stripped.so
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/library_size.cmake)
  set_tests_properties(package.library_is_under_5_mb PROPERTIES LABELS package)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
    add_test(NAME package.no_constant_is_loaded_under_a_mask
             COMMAND ${CMAKE_COMMAND} -DOBJDUMP=${CMAKE_OBJDUMP} -DLIBRARY=$<TARGET_FILE:ranvier>
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/masked_constants.cmake)
    set_tests_properties(package.no_constant_is_loaded_under_a_mask PROPERTIES LABELS package)
  endif()
endif()
