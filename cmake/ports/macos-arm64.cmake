# Only to see that everything compiles and links: the result cannot run here.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
# CMake insists on one, and nothing is installed.
set(CMAKE_INSTALL_NAME_TOOL unused)
set(target aarch64-macos.14.0)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
