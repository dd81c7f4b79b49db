# Cross-compiles for `target` with Zig, which is Clang with the C and C++ libraries of every system.
# libc++ is linked into the program, so the program needs nothing but the system's own libraries.
find_program(ZIG zig REQUIRED)
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT -fno-sanitize=undefined)
  set(CMAKE_${language}_ARCHIVE_CREATE "\"${ZIG}\" ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_APPEND "\"${ZIG}\" ar qs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
endforeach()
# Zig builds its libraries once for stripped programs and once for others, for minutes each time.
# So even the programs that CMake tries the compiler with are stripped.
set(CMAKE_C_COMPILER ${ZIG} cc -target ${target} -s)
set(CMAKE_CXX_COMPILER ${ZIG} c++ -target ${target} -s)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
# Zig keeps a cache of its own.
set(CMAKE_CXX_COMPILER_LAUNCHER "")

# What is installed here is for this machine.
set(CMAKE_FIND_ROOT_PATH ${CMAKE_CURRENT_LIST_DIR})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
