# sakia_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes the current folder the library sakia_NAME.
#
# A folder's headers are reachable only through its target: each gets an include root of its own, holding
# one link. So including a folder that a library does not list fails to compile.
function(sakia_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/headers/${name})
  get_filename_component(parent ${root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)

  if(NOT arg_SOURCES)
    add_library(sakia_${name} INTERFACE)
    target_include_directories(sakia_${name} INTERFACE ${root})
    target_link_libraries(sakia_${name} INTERFACE ${arg_PUBLIC})
    return()
  endif()
  add_library(sakia_${name} STATIC ${arg_SOURCES})
  target_include_directories(sakia_${name} PUBLIC ${root})
  target_link_libraries(sakia_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# sakia_test(NAME SOURCES ... [LIBRARIES ...]) builds and registers NAME_test.
function(sakia_test name)
  if(NOT SAKIA_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_compile_options(${name}_test PRIVATE -O0) # Tests take longer to optimise than to run.
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

# sakia_fuzzer(NAME LIBRARY) makes NAME_fuzz.cc a libFuzzer program. Other builds only compile it.
function(sakia_fuzzer name library)
  if(SAKIA_FUZZ)
    add_executable(${name}_fuzz ${name}_fuzz.cc)
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
    set_target_properties(${name}_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  elseif(SAKIA_TESTS)
    add_library(${name}_fuzz OBJECT ${name}_fuzz.cc)
  else()
    return()
  endif()
  target_link_libraries(${name}_fuzz PRIVATE ${library})
endfunction()
