# The target `onnx`: libonnx on protobuf's lite runtime. The sources are
# those in ONNX's Python package, which pip installs as a requirement of the build.
include(ExternalProject)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

function(replace_in_file path old new)
  file(READ ${path} content)
  string(REPLACE ${old} ${new} content "${content}")
  file(WRITE ${path} "${content}")
endfunction()

block()
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "from importlib.metadata import distribution as d; print(d('onnx').locate_file('onnx'))"
    OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT EXISTS "${package}/defs/schema.cc")
    message(FATAL_ERROR "libonnx 1.22 is not installed, and ${Python_EXECUTABLE} has no package "
      "onnx to build it from. Run: pip install 'onnx==1.22.*'")
  endif()
  # A copy, because pip removes its build environment, and other packages lie beside this one.
  set(root ${PROJECT_BINARY_DIR}/sources/onnx)
  cmake_path(SET package NORMALIZE ${package})
  file(COPY ${package} DESTINATION ${root} FILES_MATCHING REGEX "\\.(h|cc|proto)$"
    PATTERN test EXCLUDE PATTERN reference EXCLUDE)
  if(MINGW)
    # Only MSVC takes these two.
    replace_in_file(${root}/onnx/checker.cc <Windows.h> <windows.h>)
    replace_in_file(${root}/onnx/common/scoped_resource.h <INVALID_HANDLE_VALUE, <HANDLE{},)
  endif()

  fetch_source(protobuf)
  file(STRINGS ${protobuf_source}/cmake/libprotobuf-lite.cmake lite_sources REGEX "\\.cc$")
  list(TRANSFORM lite_sources REPLACE "^.*}" ${protobuf_source})
  add_library(protobuf_lite STATIC ${lite_sources})
  target_include_directories(protobuf_lite SYSTEM PUBLIC ${protobuf_source}/src)
  target_compile_options(protobuf_lite PRIVATE -w)
  target_link_libraries(protobuf_lite PUBLIC Threads::Threads)

  # A project of its own, since it has to run on this machine even when we compile for another.
  set(protoc_folder ${PROJECT_BINARY_DIR}/protoc)
  if(NOT CMAKE_CROSSCOMPILING)
    set(same_compiler -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
  endif()
  ExternalProject_Add(protoc
    SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR}/protoc
    BINARY_DIR ${protoc_folder}
    CMAKE_ARGS -Dprotobuf_source=${protobuf_source} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}
      ${same_compiler}
    INSTALL_COMMAND "")

  set(messages onnx/onnx-ml onnx/onnx-operators-ml onnx/onnx-data)
  list(TRANSFORM messages PREPEND ${root}/)
  list(TRANSFORM messages APPEND .proto OUTPUT_VARIABLE definitions)
  list(TRANSFORM messages APPEND .pb.cc OUTPUT_VARIABLE generated)
  list(TRANSFORM messages APPEND .pb.h OUTPUT_VARIABLE generated_headers)
  add_custom_command(OUTPUT ${generated} ${generated_headers}
    COMMAND ${protoc_folder}/protoc -I${root} --cpp_out=${root} ${definitions}
    DEPENDS protoc ${definitions})

  add_library(onnx_messages STATIC ${generated})
  target_include_directories(onnx_messages SYSTEM PUBLIC ${root})
  target_compile_definitions(onnx_messages PUBLIC
    ONNX_NAMESPACE=onnx ONNX_ML=1 ONNX_USE_LITE_PROTO=1 __ONNX_NO_DOC_STRINGS)
  target_compile_options(onnx_messages PRIVATE -w)
  target_link_libraries(onnx_messages PUBLIC protobuf_lite)

  file(GLOB_RECURSE sources ${root}/onnx/*.cc)
  list(FILTER sources EXCLUDE REGEX "(\\.pb|/cpp2py_export)\\.cc$")
  add_library(onnx STATIC ${sources})
  # Most of this describes the operators: it runs once, and takes minutes to optimize.
  target_compile_options(onnx PRIVATE -w -O1 -fno-inline)
  target_link_libraries(onnx PUBLIC onnx_messages)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(onnx PRIVATE <onnx/defs/schema.h>)
  endif()
endblock()
