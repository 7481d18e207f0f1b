#include "admin/probes.h"

#include <fstream>

#include "base/json_text.h"

namespace sakia {

void Probes::Touch() {
  const Time now = touched_at_ = clock_.Now();
  if (folder_.empty()) return;
  // Failures are ignored: on a read-only file system nobody is looking at these.
  const auto write = [&](const char* name) {
    std::ofstream(folder_ / name) << now.time_since_epoch().count();
  };
  if (!std::exchange(touched_, true)) {
    std::error_code ignored;
    std::filesystem::create_directory(folder_, ignored);
    write("startup");
    write("ready");
  }
  write("poll");
}

std::vector<OpenRoute> Probes::routes() const {
  constexpr Duration kLongestSilence = std::chrono::seconds(10);
  return {{"/probes/startup", [this] { return Answer(true); }},
          {"/probes/readiness", [this] { return Answer(true); }},
          {"/probes/liveness",
           [=, this] { return Answer(clock_.Now() - touched_at_.load() <= kLongestSilence); }},
          {"/probes/sync", [this] {
             const std::optional<std::string> stuck = monitor_.WhyStuck();
             return Answer(!stuck, stuck.value_or(""));
           }}};
}

Reply Probes::Answer(bool passes, std::string_view reason) const {
  const JsonText body = JsonText::Object({{"ready", true},
                                          {"started", true},
                                          {"touched_at", IsoTime(touched_at_)},
                                          {"stuck", If(!reason.empty(), reason)}});
  return {passes ? 200 : 400, body.text()};
}

}  // namespace sakia
