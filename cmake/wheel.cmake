# The wheel holds the program inside the Python package; auditwheel then adds its libraries.

# A manylinux wheel may not bring a shared libstdc++, and the system's can be older than the one we
# compile against. So the program holds all of ours and exports it, which makes libonnx and
# libprotobuf bind to that copy too: there is one C++ runtime in use, not parts of two.
target_link_options(onnx-opt PRIVATE
  -static-libstdc++ LINKER:--export-dynamic,--whole-archive,-l:libstdc++.a,--no-whole-archive)
target_link_libraries(onnx-opt PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(onnx-opt PROPERTIES INSTALL_RPATH ${ONNX_OPT_DEPENDENCY_FOLDER})
install(TARGETS onnx-opt DESTINATION onnx_opt/bin)
