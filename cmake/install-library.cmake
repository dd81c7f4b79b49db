# The rest of the relocatable tree on Linux: the library with its headers and CMake package, and in
# lib/onnx-opt every library that it and the program need but glibc.
include(CMakePackageConfigHelpers)
if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()

set(private_libraries lib/onnx-opt)
set(package_folder lib/cmake/onnx-opt)

get_property(layers GLOBAL PROPERTY ONNX_OPT_LAYERS)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(onnx_opt SHARED ${objects})
target_link_libraries(onnx_opt PRIVATE api)
target_compile_features(onnx_opt PUBLIC cxx_std_20)
target_include_directories(onnx_opt INTERFACE
  $<BUILD_INTERFACE:$<TARGET_PROPERTY:project_options,INTERFACE_INCLUDE_DIRECTORIES>>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include>
  $<INSTALL_INTERFACE:include/onnx_opt>)
set_target_properties(onnx_opt PROPERTIES
  EXPORT_NAME onnx-opt
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH $ORIGIN/onnx-opt)
set_target_properties(onnx-opt PROPERTIES INSTALL_RPATH $ORIGIN/../${private_libraries})

install(TARGETS onnx_opt EXPORT targets RUNTIME_DEPENDENCY_SET needed DESTINATION lib)
# conda's GCC adds its environment to every RPATH, and CMake would keep that part.
install(CODE [[
  set(tree "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
  file(RPATH_SET FILE "${tree}/bin/onnx-opt"
    NEW_RPATH "$<TARGET_PROPERTY:onnx-opt,INSTALL_RPATH>")
  file(RPATH_SET FILE "${tree}/lib/$<TARGET_FILE_NAME:onnx_opt>"
    NEW_RPATH "$<TARGET_PROPERTY:onnx_opt,INSTALL_RPATH>")
]])
install(RUNTIME_DEPENDENCY_SET needed
  DESTINATION ${private_libraries}
  DIRECTORIES ${ONNX_OPT_DEPENDENCY_FOLDER}
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")

install(CODE "set(source [[${PROJECT_SOURCE_DIR}]])")
install(SCRIPT cmake/install-headers.cmake)
# base/text.hpp includes this one header, and needs nothing else of fmt's in the caller's program.
get_target_property(fmt_includes fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
find_file(ONNX_OPT_FMT_HEADER fmt/base.h HINTS ${fmt_includes} REQUIRED)
install(FILES ${ONNX_OPT_FMT_HEADER} DESTINATION include/onnx_opt/fmt)

install(EXPORT targets NAMESPACE onnx-opt:: FILE onnx-opt-targets.cmake DESTINATION ${package_folder})
# A caller who asks for 0.1, as its documentation said, mostly compiles unchanged.
write_basic_package_version_file(onnx-opt-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/onnx-opt-config.cmake ${PROJECT_BINARY_DIR}/onnx-opt-config-version.cmake
  DESTINATION ${package_folder})
