# Each library is the installed one if that is new enough, and otherwise built from a pinned source.
# -DCMAKE_DISABLE_FIND_PACKAGE_NAME=ON overlooks an installed one.
include(${CMAKE_CURRENT_LIST_DIR}/sources.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

# A folder of installed headers, such as Homebrew's, may hold another release of a library that is
# built here. So every target of the project searches the pinned sources first.
add_library(pinned_headers INTERFACE)
function(search_first target)
  target_include_directories(pinned_headers SYSTEM INTERFACE
    $<TARGET_PROPERTY:${target},INTERFACE_INCLUDE_DIRECTORIES>)
endfunction()

function(add_headers target name folder)
  if(NOT TARGET ${target})
    fetch_source(${name})
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${${name}_source}/${folder})
    search_first(${target})
  endif()
endfunction()

find_package(Eigen3 5 CONFIG QUIET)
add_headers(Eigen3::Eigen eigen .)
find_package(CLI11 2.6 CONFIG QUIET)
add_headers(CLI11::CLI11 cli11 include)
find_package(fmt 11.1 CONFIG QUIET)
add_headers(fmt::fmt fmt include)
find_package(nlohmann_json 3.11 CONFIG QUIET)
add_headers(nlohmann_json::nlohmann_json json include)

if(PkgConfig_FOUND)
  pkg_check_modules(XXHASH QUIET IMPORTED_TARGET libxxhash>=0.8)
  pkg_check_modules(LIBZIP QUIET IMPORTED_TARGET libzip>=1.10)
endif()

if(TARGET PkgConfig::XXHASH)
  add_library(xxhash ALIAS PkgConfig::XXHASH)
else()
  add_headers(xxhash xxhash .)
  target_compile_definitions(xxhash INTERFACE XXH_INLINE_ALL)
endif()

if(TARGET PkgConfig::LIBZIP)
  add_library(libzip::zip ALIAS PkgConfig::LIBZIP)
else()
  include(${CMAKE_CURRENT_LIST_DIR}/libzip.cmake)
  search_first(zip)
endif()

# An installed libonnx is of use only with the protobuf that it was built with.
find_package(Protobuf CONFIG QUIET)
if(Protobuf_FOUND)
  find_package(ONNX 1.22 CONFIG QUIET)
endif()
if(ONNX_FOUND)
  set(onnx_libraries ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
  # Programs find their libraries with no environment activated, whatever LD_LIBRARY_PATH holds.
  get_target_property(libonnx ONNX::onnx LOCATION)
  cmake_path(GET libonnx PARENT_PATH ONNX_OPT_DEPENDENCY_FOLDER)
  list(APPEND CMAKE_BUILD_RPATH ${ONNX_OPT_DEPENDENCY_FOLDER})
else()
  include(${CMAKE_CURRENT_LIST_DIR}/onnx.cmake)
  search_first(onnx)
  set(onnx_libraries onnx)
endif()

if(ONNX_OPT_BUILD_TESTS)
  find_package(Catch2 3 CONFIG QUIET)
  if(NOT Catch2_FOUND)
    fetch_source(catch2)
    add_subdirectory(${catch2_source} catch2 EXCLUDE_FROM_ALL SYSTEM)
    set_target_properties(Catch2 PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(Catch2 PRIVATE -O0 -w)
    search_first(Catch2)
  endif()
endif()
