# What `cmake --install` gives C and C++ users. The layers are joined into one shared library, so that a program which
# calls find_package(anysize) needs none of our dependencies' headers.
if(SKBUILD)
  return()
endif()
include(CMakePackageConfigHelpers)

file(CONFIGURE OUTPUT shared.cpp CONTENT "")
add_library(anysize_shared SHARED ${PROJECT_BINARY_DIR}/shared.cpp)
target_link_libraries(anysize_shared PRIVATE anysize)
# The layers that define what the public headers declare. They bring in the rest.
set(public_layers anysize anysize_check anysize_unfreeze anysize_formats anysize_base)
list(TRANSFORM public_layers REPLACE ".+" "$<TARGET_FILE:\\0>")
list(JOIN public_layers "," public_layers)
target_link_options(anysize_shared PRIVATE "LINKER:--whole-archive,${public_layers},--no-whole-archive"
  "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map")
target_compile_features(anysize_shared INTERFACE cxx_std_20)
set_target_properties(anysize_shared PROPERTIES
  OUTPUT_NAME anysize
  EXPORT_NAME anysize
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/anysize)
install(TARGETS anysize_shared EXPORT anysize INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/anysize TYPE INCLUDE)
install(EXPORT anysize NAMESPACE anysize:: FILE anysizeConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(anysizeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/anysizeConfigVersion.cmake DESTINATION ${package_folder})

# The file finds the rest from its own place, so that the installed tree can be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE to_headers)
configure_file(${CMAKE_CURRENT_LIST_DIR}/anysize.pc.in anysize.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/anysize.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
