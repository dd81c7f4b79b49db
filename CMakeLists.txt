cmake_minimum_required(VERSION 3.28)
# CMake's -O3 takes longer to compile, and the inner loops are vectorized by hand anyway.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of release builds")
project(onnx-opt VERSION 0.1.0 LANGUAGES CXX)

option(ONNX_OPT_BUILD_TESTS "Build the Catch2 tests" ON)
option(ONNX_OPT_FUZZ "Link the libFuzzer targets" OFF)
option(ONNX_OPT_WERROR "Treat compiler warnings as errors" "$ENV{ONNX_OPT_WERROR}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(Eigen3 5 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# Programs find their libraries with no environment activated, whatever LD_LIBRARY_PATH holds.
get_target_property(libonnx ONNX::onnx LOCATION)
cmake_path(GET libonnx PARENT_PATH ONNX_OPT_DEPENDENCY_FOLDER)
list(APPEND CMAKE_BUILD_RPATH ${ONNX_OPT_DEPENDENCY_FOLDER})
add_link_options($<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)

include(cmake/layers.cmake)

set(onnx_libraries ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

# Each layer names the layers it may use, so a wrong-way include does not link.
add_layer(base src/base USES fmt::fmt)
add_layer(ir src/ir USES base PRIVATE PkgConfig::XXHASH)
add_layer(os src/os USES ir)
add_layer(io src/io USES os PRIVATE ${onnx_libraries} PkgConfig::LIBZIP PkgConfig::XXHASH)
add_layer(schema src/schema USES io PRIVATE ${onnx_libraries})
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # Under ThreadSanitizer protobuf's messages gain a field, which the prebuilt libonnx lacks.
  target_compile_options(io PRIVATE -fno-sanitize=thread)
  target_compile_options(schema PRIVATE -fno-sanitize=thread)
endif()
add_layer(shape src/shape USES schema)
add_subdirectory(src/exec)
add_layer(target src/target USES schema)
add_layer(rewrite src/rewrite USES shape target)
add_layer(patterns patterns USES rewrite)
add_layer(passes passes USES patterns exec)
add_layer(runner src/runner USES exec)
add_layer(feeds src/feeds USES shape)
add_layer(verify src/verify USES runner feeds rewrite)
add_layer(diff src/diff USES verify)
add_layer(profile src/profile USES verify)
add_layer(report src/report USES diff profile PRIVATE nlohmann_json::nlohmann_json)
add_layer(api src/api USES passes report)
set_property(SOURCE src/api/version.cpp
  PROPERTY COMPILE_DEFINITIONS ONNX_OPT_VERSION="${PROJECT_VERSION}")
add_subdirectory(cli)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

if(ONNX_OPT_BUILD_TESTS OR ONNX_OPT_FUZZ)
  add_subdirectory(fuzz)
endif()

if(ONNX_OPT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
