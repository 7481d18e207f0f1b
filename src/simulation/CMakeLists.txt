sakia_library(simulation
  SOURCES model.cc simulation.cc
  PUBLIC sakia_compact sakia_testing)
target_compile_options(sakia_simulation PRIVATE -O1)

sakia_test(simulation SOURCES simulation_test.cc LIBRARIES sakia_simulation)
