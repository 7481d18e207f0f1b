// Quantities as people read them.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace sakia {

inline std::string HumanSize(uint64_t bytes) {
  constexpr double kKiB = 1024;
  const double kib = static_cast<double>(bytes) / kKiB;
  if (kib < kKiB) return fmt::format("{:.1f} KiB", kib);
  if (kib < kKiB * kKiB) return fmt::format("{:.1f} MiB", kib / kKiB);
  return fmt::format("{:.1f} GiB", kib / kKiB / kKiB);
}

inline std::string HumanTime(double seconds) {
  if (seconds < 120) return fmt::format("{:.0f} s", seconds);
  if (seconds < 2 * 3600) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

inline std::string Plural(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace sakia
