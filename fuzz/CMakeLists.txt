# add_fuzzer(NAME LAYER): a libFuzzer program from NAME.cpp. Needs Clang; see fuzz/README.md.
function(add_fuzzer name layer)
  set(source ${name}.cpp)
  if(ONNX_OPT_FUZZ)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    # Compiled in every build, so that the targets keep up with the code that they test.
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE ${layer} ${onnx_libraries})
endfunction()

add_fuzzer(model_file_fuzzer schema)
add_fuzzer(tensor_file_fuzzer io)
add_fuzzer(options_fuzzer api)
add_fuzzer(pipeline_fuzzer api)
