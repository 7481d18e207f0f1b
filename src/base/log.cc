#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>

#include "base/json_writer.h"

namespace sakia {
namespace {

class Logger {
 public:
  Logger() { Configure(LogLevel::kInfo, LogFormat::kText); }

  void Configure(LogLevel level, LogFormat format) {
    level_ = level;
    format_ = format;
    sink_.set_pattern(
        format == LogFormat::kJson ? R"({%v,"timestamp":"%Y-%m-%dT%T.%eZ"})" : "%Y-%m-%dT%T.%eZ %v",
        spdlog::pattern_time_type::utc);
  }

  void Write(LogLevel level, std::string_view message) {
    constexpr std::array kNames = {"debug", "info", "warn", "error"};
    if (level < level_) return;
    const char* name = kNames.at(static_cast<size_t>(level));
    if (format_ == LogFormat::kJson) {
      sink_.info(R"("level":"{}","message":{})", name, JsonString(message));
      return;
    }
    std::string line;
    for (const char c : message) {
      if (static_cast<unsigned char>(c) < 0x20) {
        line += fmt::format("\\x{:02x}", c);
      } else {
        line += c;
      }
    }
    sink_.info("{:5} {}", name, line);
  }

 private:
  spdlog::logger sink_{"sakia", std::make_shared<spdlog::sinks::stdout_sink_mt>()};
  LogLevel level_{};
  LogFormat format_{};
};

Logger& TheLogger() {
  static Logger logger;
  return logger;
}

}  // namespace

void ConfigureLog(LogLevel level, LogFormat format) { TheLogger().Configure(level, format); }

void Log(LogLevel level, std::string_view message) { TheLogger().Write(level, message); }

}  // namespace sakia
