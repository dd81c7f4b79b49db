cmake_minimum_required(VERSION 3.20)
project(custom-rule LANGUAGES CXX)

find_package(onnx-opt 0.1 REQUIRED)

add_executable(custom-rule main.cpp)
target_link_libraries(custom-rule PRIVATE onnx-opt::onnx-opt)
