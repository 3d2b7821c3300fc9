# Embeds the OpenCL kernels in the engine, as the rows of a table of names and texts. It is written
# when configuring, so that tools find it before anything is built.
file(GLOB opencl_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/opencl/kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${opencl_files})

set(opencl_table ${CMAKE_CURRENT_BINARY_DIR}/generated/opencl_kernels.inc)
file(WRITE ${opencl_table}.new "")
foreach(path ${opencl_files})
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  # Comments and indents are a fifth of the text. Lines keep their numbers, for a driver's errors.
  string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  file(APPEND ${opencl_table}.new "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(COPY_FILE ${opencl_table}.new ${opencl_table} ONLY_IF_DIFFERENT)
set_source_files_properties(backends/opencl/kernel_sources.cpp PROPERTIES INCLUDE_DIRECTORIES
  ${CMAKE_CURRENT_BINARY_DIR}/generated)
