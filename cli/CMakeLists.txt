file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(onnx-opt ${sources})
target_link_libraries(onnx-opt PRIVATE api CLI11::CLI11)
set_target_properties(onnx-opt PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Parsing takes no time either way, and optimizing CLI11 takes longer than any other file.
set_property(SOURCE command_line.cpp PROPERTY COMPILE_OPTIONS -O0)
