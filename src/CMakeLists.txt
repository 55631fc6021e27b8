# One static library for each folder, each built on those before it. `anysize` is the last, and the public one.
function(add_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/cpu/simd/")
  add_library(anysize_${folder} STATIC ${sources})
  target_link_libraries(anysize_${folder} PUBLIC ${ARGN})
  compile_in_batches(anysize_${folder})
endfunction()

add_layer(base fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(anysize_base PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
add_layer(shape anysize_base)
add_layer(graph anysize_shape)
add_layer(ops anysize_graph)
add_layer(onnx anysize_ops protozero::protozero xxHash::xxhash)
add_layer(passes anysize_onnx)
add_layer(lower anysize_passes)
add_layer(runtime anysize_lower)
add_layer(tiling anysize_runtime)
add_layer(formats anysize_tiling)
add_layer(cpu anysize_formats hwy::hwy)
if(NOT ANYSIZE_SANITIZE)
  # The few loops that are left to the compiler to vectorise.
  set_source_files_properties(
    cpu/conv/balance.cpp cpu/generic/arg_extreme.cpp cpu/generic/cumulative_sum.cpp cpu/generic/indexed_slices.cpp
    cpu/generic/plain_loops.cpp
    PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)
endif()
add_layer(cuda anysize_formats)
add_layer(unfreeze anysize_cpu)
add_layer(check anysize_unfreeze nlohmann_json::nlohmann_json)
include(check/page/embed.cmake)
add_layer(image anysize_cpu JPEG::JPEG PNG::PNG TIFF::TIFF WebP::webp)

# The vector kernels are compiled once for each instruction set. Highway turns a set on by pragma, for the kernels
# alone, so none of its instructions can leak into an inline function that other files share.
function(add_instruction_set name highway_target)
  file(GLOB sources CONFIGURE_DEPENDS cpu/simd/*.cpp)
  add_library(anysize_${name} OBJECT ${sources})
  target_link_libraries(anysize_${name} PRIVATE anysize_base hwy::hwy)
  target_compile_definitions(anysize_${name} PRIVATE
    HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=${highway_target} ANYSIZE_KERNELS=${name}_kernels)
  compile_in_batches(anysize_${name} BATCH 0 OWN_HEADERS)
  target_sources(anysize_cpu PRIVATE $<TARGET_OBJECTS:anysize_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx512 HWY_AVX3)
  add_instruction_set(avx2 HWY_AVX2)
  add_instruction_set(sse4 HWY_SSE4)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon HWY_NEON)
endif()

file(GLOB_RECURSE api_sources CONFIGURE_DEPENDS api/*.cpp)
add_library(anysize STATIC ${api_sources})
add_library(anysize::anysize ALIAS anysize)
target_link_libraries(anysize PRIVATE anysize_cuda anysize_check anysize_image)
target_include_directories(anysize PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(anysize PRIVATE ANYSIZE_VERSION="${PROJECT_VERSION}")
compile_in_batches(anysize)

optimize_lightly(-O1
  anysize_graph anysize_onnx anysize_passes anysize_lower anysize_tiling anysize_formats anysize_cuda anysize_unfreeze anysize)
optimize_lightly(-Og anysize_check)
