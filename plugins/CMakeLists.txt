# Libraries that other programs load. Each holds all of anysize, and exports only the entry points in its exports.map.
function(add_plugin target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${target} MODULE ${sources})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE anysize fmt::fmt ${ARGN})
  compile_in_batches(${target} BATCH 0)
  optimize_lightly(-Og ${target})
  # anysize's worker threads outlive a host's dlclose, so their code must too.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--disable-new-dtags
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map)
  # A wheel and a model repository have the libraries that it needs in a folder beside it.
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/lib
    LIBRARY_OUTPUT_DIRECTORY ${plugin_folder})
  add_dependencies(plugins ${target})
  if(SKBUILD)
    target_link_options(${target} PRIVATE -s)
    install(TARGETS ${target} DESTINATION anysize)
  endif()
endfunction()

set(plugin_folder ${PROJECT_BINARY_DIR}/lib/anysize)
add_custom_target(plugins)

add_plugin(triton_anysize triton nlohmann_json::nlohmann_json)
if(NOT SKBUILD)
  install(DIRECTORY ${plugin_folder} TYPE LIB USE_SOURCE_PERMISSIONS)
endif()
if(NOT SKBUILD AND NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET triton_anysize POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -D plugin=$<TARGET_FILE:triton_anysize> -P ${PROJECT_SOURCE_DIR}/cmake/Bundle.cmake)
endif()

# ONNX Runtime's headers are in the folder that the user names, or else where `make provider` put them.
set(ONNXRUNTIME_HEADERS "$ENV{ONNXRUNTIME_HEADERS}" CACHE PATH "A folder with the headers of ONNX Runtime 1.24 or later")
if(ONNXRUNTIME_HEADERS)
  file(GLOB_RECURSE plugin_header ${ONNXRUNTIME_HEADERS}/onnxruntime_ep_c_api.h)
  if(NOT plugin_header)
    message(FATAL_ERROR "ONNXRUNTIME_HEADERS is ${ONNXRUNTIME_HEADERS}, which has no onnxruntime_ep_c_api.h")
  endif()
else()
  file(GLOB plugin_header CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/.venv/onnxruntime-headers/onnxruntime_ep_c_api.h)
endif()

if(plugin_header)
  list(GET plugin_header 0 plugin_header)
  cmake_path(GET plugin_header PARENT_PATH onnxruntime_include)
  add_plugin(onnxruntime_ep_anysize onnxruntime protozero::protozero)
  target_include_directories(onnxruntime_ep_anysize SYSTEM PRIVATE ${onnxruntime_include})
else()
  message(STATUS "The plugin for ONNX Runtime is left out, since ONNXRUNTIME_HEADERS names no folder")
endif()
