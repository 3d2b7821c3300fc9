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
endif()

ranvier_tests(kernels)
ranvier_kernel_set(emulated512 ${CMAKE_CURRENT_SOURCE_DIR}/kernels/emulated512.h)
ranvier_kernel_set(emulated512vnni ${CMAKE_CURRENT_SOURCE_DIR}/kernels/emulated512.h DOT_BYTES)
target_link_libraries(kernels_tests PRIVATE kernels_emulated512 kernels_emulated512vnni)
ranvier_tests(import)
ranvier_tests(runtime)

# The same programs on CPUs without the newer instructions, which no cap on this one can stand for.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64" AND NOT CMAKE_CROSSCOMPILING AND NOT RANVIER_SANITIZE)
  find_program(QEMU_X86_64 qemu-x86_64)
  set(small_models "*micro_*:*mlperf_kws*:*mlperf_anomaly*:*dtln_*:*person_detect*:*resnet8*")
  foreach(cpu qemu64 Penryn Haswell)
    set(emulator ${QEMU_X86_64} -cpu ${cpu} -E RANVIER_TEST_EMULATED=1)
    add_test(NAME Emulated.Models/${cpu}
             COMMAND ${emulator} $<TARGET_FILE:models_tests> --gtest_filter=${small_models})
    add_test(NAME Emulated.Runtime/${cpu} COMMAND ${emulator} $<TARGET_FILE:runtime_tests>)
    set_tests_properties(Emulated.Models/${cpu} Emulated.Runtime/${cpu} PROPERTIES LABELS emulated)
    if(NOT QEMU_X86_64 AND NOT "$ENV{CI}" STREQUAL "true")
      set_tests_properties(Emulated.Models/${cpu} Emulated.Runtime/${cpu} PROPERTIES DISABLED ON)
    endif()
  endforeach()
endif()
