# These go through every pixel or element. The rest reads flags and writes text, and is worth less of the compiler's time.
set(array_sources array_files.cpp array_writers.cpp classes.cpp drawing.cpp image_values.cpp npy.cpp tiff_content.cpp
  unfitting.cpp workload.cpp trtexec/accuracy.cpp)
add_library(anysize_cli_arrays OBJECT ${array_sources})
target_link_libraries(anysize_cli_arrays PUBLIC anysize anysize_base fmt::fmt libzip::zip)
target_include_directories(anysize_cli_arrays PUBLIC .)
compile_in_batches(anysize_cli_arrays)
optimize_lightly(-O1 anysize_cli_arrays)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${array_sources})
add_executable(anysize_cli ${sources})
target_link_libraries(anysize_cli PRIVATE anysize_cli_arrays CLI11::CLI11 libcsv::csv nlohmann_json::nlohmann_json yaml::cpp)
compile_in_batches(anysize_cli BATCH 0)
optimize_lightly(-Og anysize_cli)
set_target_properties(anysize_cli PROPERTIES OUTPUT_NAME anysize RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# A wheel has it inside the package: see python/CMakeLists.txt.
if(NOT SKBUILD)
  install(TARGETS anysize_cli)
endif()
