# The GPU kernels, as a library of their own. The host's side of the back end is always built, and loads it on demand.
set(sources ${PROJECT_SOURCE_DIR}/src/cuda/kernels)

# Both sides hold a digest of the kernels' arguments, so that a stale library is refused.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources}/arguments.h)
file(SHA256 ${sources}/arguments.h interface)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/cuda/kernel_library.cpp TARGET_DIRECTORY anysize_cuda
  PROPERTIES COMPILE_DEFINITIONS ANYSIZE_CUDA_INTERFACE="${interface}")

set(ANYSIZE_CUDA_LIBRARY "" CACHE FILEPATH "For a wheel: a libanysize_cuda.so that is already built, to spare nvcc's minutes")
if(SKBUILD AND ANYSIZE_CUDA_LIBRARY)
  install(FILES ${ANYSIZE_CUDA_LIBRARY} DESTINATION anysize)
  return()
elseif(NOT ANYSIZE_CUDA)
  return()
endif()

# A binary also serves the later cards of its major version, but not the Jetsons among them (8.7 and 11.0). A card with
# none needs a driver as new as the toolkit, minor version included, to compile the PTX.
set(ANYSIZE_CUDA_ARCHITECTURES "61;75;80;87;90;100;110;120" CACHE STRING
  "Cards to compile for, as far as the toolkit can. The driver compiles for newer ones when it first loads the kernels")

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(FATAL_ERROR "ANYSIZE_CUDA needs the CUDA toolkit, version 12 or later, with nvcc on the PATH")
endif()
if(Python_EXECUTABLE)
  execute_process(OUTPUT_VARIABLE python_packages OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(*filter(None, sys.path), sep=';')")
endif()
find_path(CUTLASS_INCLUDE_DIR cute/tensor.hpp HINTS ${python_packages} PATH_SUFFIXES cutlass_library/source/include)
if(NOT CUTLASS_INCLUDE_DIR)
  message(FATAL_ERROR "ANYSIZE_CUDA needs CUTLASS's headers. Set CUTLASS_INCLUDE_DIR, or for a Python build:\n"
                      "  pip install nvidia-cutlass\n")
endif()

execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known_cards)
set(cards)
foreach(card ${ANYSIZE_CUDA_ARCHITECTURES})
  if(known_cards MATCHES "sm_${card}\n")
    list(APPEND cards ${card})
  endif()
endforeach()
list(SORT cards COMPARE NATURAL)
# Cards before 7.0 cannot index a kernel's arguments in place, so they get a compilation of their own.
set(old_cards ${cards})
list(FILTER old_cards INCLUDE REGEX "^[56].$")
list(FILTER cards EXCLUDE REGEX "^[56].$")
list(TRANSFORM old_cards REPLACE ".+" "--generate-code=arch=compute_\\0,code=sm_\\0")

set(kernel_folder ${PROJECT_BINARY_DIR}/kernels)
file(MAKE_DIRECTORY ${kernel_folder})
set(images)

# A family is compiled once, to the PTX of its oldest card, and assembled from that for each of the others.
# One that is ALONE serves no other card.
function(add_kernel_family name oldest)
  cmake_parse_arguments(PARSE_ARGV 2 given ALONE "" "")
  set(codes compute_${oldest} sm_${oldest})
  foreach(card ${cards})
    if(NOT given_ALONE AND card GREATER oldest)
      list(APPEND codes sm_${card})
    endif()
  endforeach()
  list(JOIN codes "," codes)
  set(image ${kernel_folder}/${name}.fatbin)
  add_custom_command(OUTPUT ${image} DEPENDS ${sources}/${name}.cu DEPFILE ${image}.d VERBATIM
    COMMENT "Compiling the ${name} kernels"
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --fatbin --no-compress -std=c++20 -DNDEBUG --expt-relaxed-constexpr
      -Xptxas --warn-on-spills "--generate-code=arch=compute_${oldest},code=[${codes}]"
      ${given_UNPARSED_ARGUMENTS}
      -I${PROJECT_SOURCE_DIR}/src -isystem ${CUTLASS_INCLUDE_DIR} -MD -MF ${image}.d -o ${image} ${sources}/${name}.cu)
  set(images ${images} ${image} PARENT_SCOPE)
endfunction()

add_kernel_family(common 75 ${old_cards})
add_kernel_family(turing 75 ALONE)
add_kernel_family(ampere 80)
add_kernel_family(hopper 90a ALONE)

configure_file(${sources}/library.s.in ${kernel_folder}/library.s @ONLY)
set(library ${PROJECT_BINARY_DIR}/lib/libanysize_cuda.so)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_custom_command(OUTPUT ${library} DEPENDS ${images} ${kernel_folder}/library.s VERBATIM
  COMMAND ${CMAKE_CXX_COMPILER} -shared -nostdlib -o ${library} ${kernel_folder}/library.s)
add_custom_target(anysize_cuda_kernels ALL DEPENDS ${library})

if(SKBUILD)
  install(FILES ${library} DESTINATION anysize)
else()
  install(FILES ${library} TYPE LIB)
endif()
