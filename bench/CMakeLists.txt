# What bench/run loads into Python, beside the peers.
add_library(ranvier_bench MODULE EXCLUDE_FROM_ALL shim.cpp hide_avx512.cpp round_trip.cpp)
target_link_libraries(ranvier_bench PRIVATE ranvier::ranvier Threads::Threads)

add_executable(nnapi_overhead EXCLUDE_FROM_ALL nnapi_overhead.cpp)
target_link_libraries(nnapi_overhead PRIVATE ranvier_engine ranvier::neuralnetworks)

add_executable(steps_without_peer EXCLUDE_FROM_ALL steps_without_peer.cpp)
target_link_libraries(steps_without_peer PRIVATE ranvier::ranvier)

add_executable(endurance EXCLUDE_FROM_ALL endurance.cpp)
target_link_libraries(endurance PRIVATE ranvier::ranvier)

# qemu names the functions of the program itself, and not those of shared libraries.
add_executable(traced_run EXCLUDE_FROM_ALL traced_run.cpp)
target_link_libraries(traced_run PRIVATE ranvier_engine)

# It needs libclblast-dev.
find_library(CLBLAST_LIBRARY clblast)
if(CLBLAST_LIBRARY AND NOT CMAKE_CROSSCOMPILING)
  add_executable(opencl_bench EXCLUDE_FROM_ALL opencl_bench.cpp)
  target_link_libraries(opencl_bench PRIVATE ranvier_engine opencl_headers ${CLBLAST_LIBRARY})
endif()

# It builds its graphs as the tests do.
find_package(benchmark QUIET)
if(RANVIER_BUILD_TESTS AND benchmark_FOUND)
  add_executable(kernel_bench EXCLUDE_FROM_ALL kernels/families.cpp kernels/harness.cpp)
  target_link_libraries(kernel_bench PRIVATE test_support ranvier_engine benchmark::benchmark)
endif()
