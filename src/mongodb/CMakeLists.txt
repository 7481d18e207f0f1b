# The MongoDB client that the source and the stores share.
sakia_library(mongodb SOURCES document.cc driver.cc PUBLIC sakia_base PRIVATE mongo::mongoc_shared)
