include("${CMAKE_CURRENT_LIST_DIR}/onnx-opt-targets.cmake")

# The library needs the libstdc++ it came with, which may be newer than the caller's compiler's.
get_filename_component(_onnx_opt_runtime "${CMAKE_CURRENT_LIST_DIR}/../../onnx-opt/libstdc++.so.6" ABSOLUTE)
if(EXISTS "${_onnx_opt_runtime}")
  set_property(TARGET onnx-opt::onnx-opt APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${_onnx_opt_runtime}")
endif()
unset(_onnx_opt_runtime)
