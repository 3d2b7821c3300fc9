add_executable(onnx_server server.cpp)
target_link_libraries(onnx_server PRIVATE ranvier)

foreach(topic node_cases operators random_graphs)
  add_test(NAME OnnxPeers.${topic}
           COMMAND ${RANVIER_TEST_PYTHON} -B -m pytest -q -s -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py)
  set_tests_properties(OnnxPeers.${topic} PROPERTIES LABELS onnx_peers ENVIRONMENT
                       RANVIER_ONNX_SERVER=$<TARGET_FILE:onnx_server>)
endforeach()
