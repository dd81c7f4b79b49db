# Include paths and warnings, shared by every target of the project.
add_library(project_options INTERFACE)
target_link_libraries(project_options INTERFACE pinned_headers)
target_include_directories(project_options INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
# Axes and sizes are int64_t in ONNX and size_t in the standard library, hence -Wno-sign-compare.
target_compile_options(project_options INTERFACE
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>
  $<$<BOOL:${ONNX_OPT_WERROR}>:-Werror>)

# This shortens a first build by a third. A compiler cache does better without it.
function(precompile_headers target)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <map> <memory>
      <optional> <ranges> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>)
  endif()
endfunction()

# add_layer(NAME FOLDER USES ... [PRIVATE ...]): a static library of every source under FOLDER.
function(add_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" "USES;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME onnx_opt_${name})
  target_link_libraries(${name} PUBLIC project_options ${layer_USES} PRIVATE ${layer_PRIVATE})
  precompile_headers(${name})
  set_property(GLOBAL APPEND PROPERTY ONNX_OPT_LAYERS ${name})
endfunction()
