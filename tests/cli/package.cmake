# Installs the build, moves the installed tree, and builds and runs the examples against that.
# Run with -P, and given BUILD, SOURCE, GENERATOR, COMPILER and SANITIZE.

function(expect_output pattern)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE output
                  RESULT_VARIABLE status)
  if(NOT status EQUAL 0 OR NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "${ARGN} gave status ${status}; expected 0 and '${pattern}':\n${output}")
  endif()
endfunction()

set(work ${BUILD}/package_test)
set(fashion ${SOURCE}/examples/fashion)
if(SANITIZE)
  set(flags -fsanitize=${SANITIZE})
endif()

file(REMOVE_RECURSE ${work})
expect_output("libranvier.so" ${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/staged)
file(RENAME ${work}/staged ${work}/prefix)
expect_output("Generating done" ${CMAKE_COMMAND} -S ${SOURCE}/examples/cpp -B ${work}/examples
              -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${work}/prefix -DCMAKE_CXX_COMPILER=${COMPILER}
              -DCMAKE_CXX_FLAGS=${flags})
expect_output("classify" ${CMAKE_COMMAND} --build ${work}/examples)

expect_output("^class 1\n$" ${work}/examples/classify ${fashion}/model.tflite)
expect_output("\n0 4 0 0 0 \n$" ${work}/examples/edges)
expect_output("ankle boot" ${work}/prefix/bin/ranvier run ${fashion}/model.tflite
              ${fashion}/picture.png --top 1)
