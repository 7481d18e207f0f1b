sakia_library(admin
  SOURCES admin_api.cc explanation.cc validation.cc
  PUBLIC sakia_server sakia_source
  PRIVATE sakia_replicate)
