cmake_minimum_required(VERSION 3.22)
project(ranvier_examples LANGUAGES CXX)

if(NOT TARGET ranvier::ranvier)
  find_package(ranvier 0.1 REQUIRED)
endif()

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE ranvier::ranvier)

add_executable(edges edges.cpp)
target_link_libraries(edges PRIVATE ranvier::ranvier)
