# Run on one `plugin`, and when a wheel is installed into its staging folder. Copies in the libraries that the
# binaries there need, with their licences, but for those that every Linux system has.
if(DEFINED plugin)
  cmake_path(GET plugin PARENT_PATH package)
  set(modules ${plugin})
  # It would find the earlier copies before the system's.
  file(REMOVE_RECURSE ${package}/lib)
else()
  set(package ${CMAKE_INSTALL_PREFIX}/anysize)
  file(GLOB modules ${package}/*.so)
  file(GLOB command ${package}/anysize)
endif()
file(GET_RUNTIME_DEPENDENCIES
  MODULES ${modules} ${command}
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc[+][+]|z|cuda)[.]so")

file(MAKE_DIRECTORY ${package}/lib)
foreach(library ${libraries})
  # A wheel cannot hold links, so each file takes the name that it is asked for by.
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} original)
  file(COPY_FILE ${original} ${package}/lib/${name} ONLY_IF_DIFFERENT)

  cmake_path(GET original FILENAME versioned)
  execute_process(COMMAND dpkg-query --search */${versioned} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" owner "${owner}")
  if(owner AND EXISTS /usr/share/doc/${owner}/copyright)
    file(COPY_FILE /usr/share/doc/${owner}/copyright ${package}/lib/${name}.copyright)
  endif()
endforeach()
