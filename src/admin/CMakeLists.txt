sakia_library(admin
  SOURCES admin_api.cc config_report.cc config_routes.cc explanation.cc largest_buckets.cc monitor.cc probes.cc
          source_routes.cc status_report.cc status_routes.cc validation.cc
  PUBLIC sakia_replicate sakia_server sakia_source)

# The status page is compiled in.
foreach(kind html css js)
  file(READ page/status.${kind} ${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/status.${kind})
endforeach()
file(CONFIGURE OUTPUT page_files.inc @ONLY CONTENT [[
constexpr const char* kStatusHtml = R"file(@html@)file";
constexpr const char* kStatusCss = R"file(@css@)file";
constexpr const char* kStatusJs = R"file(@js@)file";
]])
target_include_directories(sakia_admin PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

sakia_test(admin SOURCES monitor_test.cc LIBRARIES sakia_admin sakia_testing)
