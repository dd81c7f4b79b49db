find_package(Catch2 3 CONFIG REQUIRED)

# Test code is compiled without optimization: its compile time outweighs its run time.
add_compile_options(-O0)
add_compile_definitions(CATCH_CONFIG_FAST_COMPILE)

add_layer(test_support tests/support USES passes Catch2::Catch2)

# One program for each layer, linked against that layer and those below it only.
function(add_layer_tests layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(test_${layer} ${sources})
    target_link_libraries(test_${layer} PRIVATE ${layer} ${ARGN} Catch2::Catch2WithMain)
    add_test(NAME ${layer} COMMAND test_${layer} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endfunction()

add_layer_tests(base)
add_layer_tests(ir)
add_layer_tests(io schema)
add_layer_tests(schema ops)
add_layer_tests(ops)
add_layer_tests(shape exec)
add_layer_tests(exec)
add_layer_tests(rewrite test_support)
add_layer_tests(patterns test_support)
add_layer_tests(passes test_support)
add_layer_tests(runner)
add_layer_tests(feeds verify)
add_layer_tests(verify test_support)
add_layer_tests(diff)
add_layer_tests(profile test_support)
add_layer_tests(report)
add_layer_tests(api)

foreach(build avx2 avx512)
  if(TARGET loops_${build})
    add_test(NAME isolation_${build} COMMAND ${CMAKE_COMMAND} -D NM=${CMAKE_NM} -D BUILD=${build}
      -D OBJECT=$<TARGET_OBJECTS:loops_${build}> -P ${CMAKE_CURRENT_SOURCE_DIR}/exec/isolation.cmake)
  endif()
endforeach()
