# What bench/run loads into Python, beside the peer.
add_library(ranvier_bench MODULE EXCLUDE_FROM_ALL shim.cpp hide_avx512.cpp)
target_link_libraries(ranvier_bench PRIVATE ranvier::ranvier)

add_executable(nnapi_overhead EXCLUDE_FROM_ALL nnapi_overhead.cpp)
target_link_libraries(nnapi_overhead PRIVATE ranvier_engine ranvier::neuralnetworks)

add_executable(steps_without_peer EXCLUDE_FROM_ALL steps_without_peer.cpp)
target_link_libraries(steps_without_peer PRIVATE ranvier::ranvier)
