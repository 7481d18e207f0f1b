sakia_library(simulation
  SOURCES model.cc simulation.cc
  PUBLIC sakia_compact sakia_testing)


sakia_test(simulation SOURCES simulation_test.cc LIBRARIES sakia_simulation)
# The linker takes the first copy of each inline function, which is this file's.
target_compile_options(simulation_test PRIVATE -O2)
