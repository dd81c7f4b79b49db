# cmake -D NM=... -D OBJECT=... -D BUILD=... -P isolation.cmake
# Every function that one build of the inner loops offers to the linker must carry that build's
# name. Otherwise the linker could hand its instructions to a processor that lacks them.
execute_process(COMMAND ${NM} --extern-only --defined-only ${OBJECT}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
if(NOT listing MATCHES "${BUILD}[0-9]+kFloatLoops")
  message(FATAL_ERROR "${OBJECT} does not hold the loops of the build ${BUILD}")
endif()
string(REGEX MATCHALL " [TW] [^\n]+" functions "${listing}")
list(FILTER functions EXCLUDE REGEX "${BUILD}|__clang_call_terminate")
if(functions)
  message(FATAL_ERROR "The build ${BUILD} shares these functions with others: ${functions}")
endif()
