add_layer(os src/os USES base PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# posix/ and windows/ define the same functions.
get_target_property(sources os SOURCES)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX /src/os/posix/)
else()
  list(FILTER sources EXCLUDE REGEX /src/os/windows/)
endif()
set_target_properties(os PROPERTIES SOURCES "${sources}")

if(WIN32)
  target_compile_definitions(os PRIVATE _FILE_OFFSET_BITS=64)
  enable_language(RC)
  add_library(manifest OBJECT windows/program.rc)
  target_link_libraries(os INTERFACE $<TARGET_OBJECTS:manifest>)
endif()
