ranvier_header_library(fmt_headers fmt/core.h libfmt-dev)
ranvier_header_library(flatbuffers_headers flatbuffers/flatbuffers.h libflatbuffers-dev)

# The engine, with its internals in reach of the tests and of each shipped library.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS *.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(FILTER engine_sources EXCLUDE REGEX "/kernels/x86/")
else()
  list(FILTER engine_sources EXCLUDE REGEX "/kernels/arm/")
endif()
add_library(ranvier_engine OBJECT ${engine_sources})
target_include_directories(ranvier_engine PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                 ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ranvier_engine PUBLIC fmt_headers flatbuffers_headers Threads::Threads)
set_source_files_properties(api/version.cpp PROPERTIES COMPILE_DEFINITIONS
                            RANVIER_VERSION="${PROJECT_VERSION}")

add_library(ranvier SHARED)
add_library(ranvier::ranvier ALIAS ranvier)
target_link_libraries(ranvier PRIVATE ranvier_engine)
target_include_directories(ranvier INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(ranvier INTERFACE cxx_std_20)
# The pool's threads run the library's code until the process ends, so it is never unloaded.
target_link_options(ranvier PRIVATE LINKER:-z,nodelete)
set_target_properties(ranvier PROPERTIES VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR})
