# These see the library as a client does: through its C header, and without the engine.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(nnapi_tests ${sources} ../support/shared_data.cpp)
target_include_directories(nnapi_tests PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(nnapi_tests PRIVATE neuralnetworks GTest::gmock GTest::gtest_main
                                          nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(nnapi_tests PRIVATE RANVIER_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           RANVIER_NNAPI_LIBRARY="$<TARGET_FILE:neuralnetworks>")
gtest_discover_tests(nnapi_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                     PROPERTIES LABELS nnapi)

# The example also shows that the headers are C.
enable_language(C)
add_executable(nnapi_dense ${PROJECT_SOURCE_DIR}/examples/nnapi/dense.c)
target_link_libraries(nnapi_dense PRIVATE neuralnetworks)
set_target_properties(nnapi_dense PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
add_test(NAME Example.NnapiDense COMMAND nnapi_dense)
set_tests_properties(Example.NnapiDense PROPERTIES LABELS nnapi
                                                   PASS_REGULAR_EXPRESSION "^y = 321.5, 0\n$")
