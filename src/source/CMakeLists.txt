sakia_library(source PUBLIC sakia_base)

add_subdirectory(mongodb)
add_subdirectory(mysql)
add_subdirectory(postgres)
