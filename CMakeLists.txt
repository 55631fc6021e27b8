cmake_minimum_required(VERSION 3.22)
project(anysize VERSION 0.1.0 LANGUAGES CXX)

option(ANYSIZE_TESTS "Build the C++ tests" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
if(ANYSIZE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
