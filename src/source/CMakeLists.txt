sakia_library(source PUBLIC sakia_base)

add_subdirectory(postgres)
