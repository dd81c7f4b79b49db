# protoc for C++ alone and unoptimized, which builds in a fraction of the time of the whole.
cmake_minimum_required(VERSION 3.28)
project(protoc LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 11)
find_package(Threads REQUIRED)

set(folder ${protobuf_source}/src/google/protobuf)
file(GLOB sources ${folder}/*.cc ${folder}/io/*.cc ${folder}/stubs/*.cc
  ${folder}/compiler/*.cc ${folder}/compiler/cpp/*.cc)
list(FILTER sources EXCLUDE REGEX "(_test|unittest|test_|mock|/main)[^/]*$")
# The well-known types, and what reads them.
list(FILTER sources EXCLUDE REGEX
  "/(any|api|duration|empty|field_mask|source_context|struct|timestamp|type|wrappers)\\.pb\\.cc$")

add_executable(protoc main.cpp ${sources})
target_include_directories(protoc PRIVATE ${protobuf_source}/src)
target_compile_options(protoc PRIVATE -O0 -w)
target_precompile_headers(protoc PRIVATE <google/protobuf/descriptor.pb.h>)
target_link_libraries(protoc PRIVATE Threads::Threads)
