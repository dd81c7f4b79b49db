add_layer(exec src/exec USES ops PRIVATE Eigen3::Eigen Threads::Threads)

# GCC warns that ThreadSanitizer ignores the fences in Eigen's pool. No data of ours rests on them.
set_property(SOURCE thread_pool.cpp PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)

# The inner loops are one source, compiled once for each instruction set. The linker keeps a single
# copy of an inline function, so if two builds shared a symbol, an old processor could be handed
# AVX code. Each build therefore gets Eigen under a namespace of its own, and is always optimized,
# which inlines the little it takes from the standard library. The `isolation` tests check both.
set(loops_source ${CMAKE_CURRENT_SOURCE_DIR}/math/vector/build.cpp)
get_target_property(exec_sources exec SOURCES)
list(REMOVE_ITEM exec_sources ${loops_source})
set_target_properties(exec PROPERTIES SOURCES "${exec_sources}")

function(add_loops name)
  add_library(loops_${name} OBJECT ${loops_source})
  target_link_libraries(loops_${name} PRIVATE project_options Eigen3::Eigen)
  target_compile_definitions(loops_${name} PRIVATE
    ONNX_OPT_BUILD=${name} Eigen=Eigen_${name} EIGEN_NO_DEBUG EIGEN_NO_IO)
  target_compile_options(loops_${name} PRIVATE -O2 -Wno-ignored-attributes ${ARGN})
  target_sources(exec PRIVATE $<TARGET_OBJECTS:loops_${name}>)
endfunction()

add_loops(baseline)
target_compile_definitions(loops_baseline PRIVATE ONNX_OPT_BUILD_DOUBLE)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_loops(avx2 -mavx2 -mfma)
  # GCC takes the deliberately undefined vectors in its own AVX-512 headers for mistakes.
  add_loops(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> -Wno-uninitialized)
  set_property(SOURCE math/loops.cpp APPEND PROPERTY COMPILE_DEFINITIONS ONNX_OPT_X86_BUILDS)
endif()
