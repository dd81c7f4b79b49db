#include <google/protobuf/compiler/command_line_interface.h>
#include <google/protobuf/compiler/cpp/generator.h>

int main(int count, char** arguments) {
  google::protobuf::compiler::CommandLineInterface program;
  google::protobuf::compiler::cpp::CppGenerator generator;
  program.RegisterGenerator("--cpp_out", &generator, "Where to write C++");
  return program.Run(count, arguments);
}
