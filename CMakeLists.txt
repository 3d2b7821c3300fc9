cmake_minimum_required(VERSION 3.22)
project(ranvier VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Neural-network inference on Linux devices")

option(RANVIER_BUILD_CLI "Build the ranvier command" ON)
option(RANVIER_BUILD_TESTS "Build the tests" OFF)
option(RANVIER_UNITY "Compile each folder as one unit: a quicker first build, slower small ones" OFF)
option(RANVIER_WERROR "Treat warnings as errors" OFF)
set(RANVIER_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/build_settings.cmake)

add_subdirectory(src)
if(RANVIER_BUILD_CLI)
  add_subdirectory(cli)
endif()
add_subdirectory(bench)
if(RANVIER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
