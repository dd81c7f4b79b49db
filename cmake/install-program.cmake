# The program with its manual page and shell completions, in a tree or in the wheel.
set(generated ${PROJECT_BINARY_DIR}/share)

function(add_printed_file path)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${generated}/${folder})
  add_custom_command(OUTPUT ${generated}/${path}
    COMMAND onnx-opt ${ARGN} > ${generated}/${path} DEPENDS onnx-opt)
  target_sources(shell_files PRIVATE ${generated}/${path})
endfunction()

file(MAKE_DIRECTORY ${generated})
add_custom_target(shell_files ALL DEPENDS onnx-opt)
# The program prints them, so it has to run here.
if(UNIX AND (NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR))
  add_printed_file(man/man1/onnx-opt.1 manual)
  add_printed_file(bash-completion/completions/onnx-opt completions bash)
  add_printed_file(zsh/site-functions/_onnx-opt completions zsh)
  add_printed_file(fish/vendor_completions.d/onnx-opt.fish completions fish)
endif()

install(TARGETS onnx-opt DESTINATION bin)
install(DIRECTORY ${generated} DESTINATION .)
install(FILES README.md CHANGELOG.md LICENSE NOTICE DESTINATION share/doc/onnx-opt)
install(DIRECTORY docs DESTINATION share/doc/onnx-opt)

if(SKBUILD)
  # CMake leaves out the folders that the compiler searches by itself, as conda's does its own.
  set_target_properties(onnx-opt PROPERTIES
    INSTALL_RPATH "${ONNX_OPT_DEPENDENCY_FOLDER}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS onnx-opt DESTINATION onnx_opt/bin COMPONENT wheel EXCLUDE_FROM_ALL)
  install(DIRECTORY ${generated} DESTINATION ${SKBUILD_DATA_DIR} COMPONENT wheel EXCLUDE_FROM_ALL)
endif()
