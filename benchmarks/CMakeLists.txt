add_executable(fma_peak fma_peak.cpp)
target_link_libraries(fma_peak PRIVATE Threads::Threads)
target_compile_options(fma_peak PRIVATE -ffp-contract=fast)
set_target_properties(fma_peak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
