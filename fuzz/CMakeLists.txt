# One libFuzzer program for each *_fuzzer.cpp. Needs Clang; see fuzz/README.md.
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  if(ONNX_OPT_FUZZ)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    # Compiled in every build, so that the targets keep up with the code that they test.
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE api ${onnx_libraries})
endforeach()
