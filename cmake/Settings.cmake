# How everything in the project is compiled.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
# The hot loops are vectorised and unrolled by hand, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Sizes and sampling positions must round exactly as written, so nothing is fused behind our back.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-semantic-interposition)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 gives these falsely, inside its own std::string and std::optional.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()

if(ANYSIZE_SANITIZE)
  # With this much instrumentation, -Og compiles as fast as -O0, and far faster than -O2.
  set(CMAKE_CXX_FLAGS_RELEASE "-Og")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Half of a sanitized build goes on reading these. The ordinary build does without, and so shows a missing #include.
function(share_standard_headers first)
  if(ANYSIZE_SANITIZE)
    target_precompile_headers(${first} PRIVATE
      <algorithm> <array> <cmath> <functional> <map> <memory> <optional> <span> <string> <variant> <vector> <fmt/core.h>)
    foreach(target ${ARGN})
      target_precompile_headers(${target} REUSE_FROM ${first})
    endforeach()
  endif()
endfunction()
