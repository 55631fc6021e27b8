execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package needs nanobind:\n  ${Python_EXECUTABLE} -m pip install nanobind\n")
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# The stable ABI applies to a wheel for Python 3.12 or later, which then serves all later versions.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${sources})
target_link_libraries(_core PRIVATE anysize)
get_target_property(nanobind_library _core LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
compile_in_batches(${nanobind_library} BATCH 0 OWN_HEADERS)
compile_in_batches(_core OWN_HEADERS)
optimize_lightly(-O1 _core ${nanobind_library})
# Keeps the engine's symbols from meeting those of another copy in the same process.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  set(binaries _core)
  if(ANYSIZE_CLI)
    list(APPEND binaries anysize_cli)
    install(PROGRAMS command.py RENAME anysize DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endif()
  # Unlike the newer RUNPATH, an RPATH also serves the libraries' own libraries.
  set_property(TARGET ${binaries} APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags -s)
  set_property(TARGET ${binaries} PROPERTY INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS ${binaries} DESTINATION anysize)
  install(SCRIPT ${PROJECT_SOURCE_DIR}/cmake/Bundle.cmake)
  return()
endif()

# For development, build/python is importable as it stands: the module, beside links to the sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/anysize)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/anysize anysize/*)
list(REMOVE_ITEM modules __pycache__)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/anysize/${module} ${package}/${module} SYMBOLIC)
endforeach()

# Stands in for a wheel's metadata, in which torch.compile finds its back ends.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/anysize_build_tree-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: anysize-build-tree\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nanysize = anysize.torch._backend:backend\n")
