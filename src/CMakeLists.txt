# One static library for each folder, each built on those before it. `anysize` is the last, and the public one.
function(add_layer folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(anysize_${folder} STATIC ${sources})
  target_link_libraries(anysize_${folder} PUBLIC ${ARGN})
endfunction()

add_layer(base fmt::fmt Threads::Threads)
target_include_directories(anysize_base PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
add_layer(shape anysize_base)
add_layer(graph anysize_shape)
add_layer(ops anysize_graph)
add_layer(onnx anysize_ops protozero::protozero xxHash::xxhash)
add_layer(runtime anysize_onnx)
