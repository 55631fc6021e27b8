cmake_minimum_required(VERSION 3.22)
project(sizes LANGUAGES CXX)

find_package(anysize 0.1 REQUIRED)
add_executable(sizes sizes.cpp)
target_link_libraries(sizes PRIVATE anysize::anysize)
