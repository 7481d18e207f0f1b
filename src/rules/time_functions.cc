// unixepoch and datetime.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>
#include <optional>

#include "rules/functions.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

namespace chrono = std::chrono;
using Instant = chrono::sys_time<chrono::milliseconds>;

// Reads ISO 8601.
class DateReader {
 public:
  explicit DateReader(std::string_view text) : rest_(text) {}

  std::optional<Instant> Read() {
    const int year = Field("", 4, 0, 9999);
    const unsigned month = Field("-", 2, 1, 12);
    const unsigned day = Field("-", 2, 1, 31);
    // A day past the end of its month runs into the next, as in SQLite.
    Instant instant = chrono::sys_days(chrono::year(year) / chrono::month(month) / chrono::day(day));
    if (Skip("T ")) instant += TimeOfDay();
    instant -= Offset();
    return valid_ && rest_.empty() ? std::optional(instant) : std::nullopt;
  }

 private:
  bool AtDigit() const { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

  bool Skip(std::string_view any_of) {
    const bool found = !rest_.empty() && any_of.find(rest_[0]) != std::string_view::npos;
    if (found) rest_.remove_prefix(1);
    return found;
  }

  int Field(std::string_view separator, int digits, int least, int most) {
    valid_ = valid_ && (separator.empty() || Skip(separator));
    int number = 0;
    for (; digits > 0 && AtDigit(); --digits, rest_.remove_prefix(1))
      number = (number * 10) + (rest_[0] - '0');
    valid_ = valid_ && digits == 0 && number >= least && number <= most;
    return std::clamp(number, least, most);
  }

  chrono::milliseconds TimeOfDay() {
    chrono::milliseconds time = chrono::hours(Field("", 2, 0, 24));
    time += chrono::minutes(Field(":", 2, 0, 59));
    if (Skip(":")) {
      time += chrono::seconds(Field("", 2, 0, 59));
      if (Skip(".")) {
        valid_ = valid_ && AtDigit();
        for (int weight = 100; AtDigit(); weight /= 10)
          time += chrono::milliseconds(weight * Field("", 1, 0, 9));
      }
    }
    valid_ = valid_ && time <= chrono::days(1);
    return time;
  }

  chrono::minutes Offset() {
    const int sign = rest_.starts_with('-') ? -1 : 1;
    if (Skip("Zz") || !Skip("+-")) return {};
    chrono::minutes offset = chrono::hours(Field("", 2, 0, 23));
    if (Skip(":") || AtDigit()) offset += chrono::minutes(Field("", 2, 0, 59));
    return sign * offset;
  }

  std::string_view rest_;
  bool valid_ = true;
};

bool IsDecimal(std::string_view text) {
  return !text.empty() && text[0] != '.' && text.find_first_not_of("0123456789.") == std::string_view::npos &&
         std::ranges::count(text, '.') <= 1;
}

struct Moment {
  Instant instant;
  bool subsecond;
};

// A time and up to two modifiers.
std::optional<Moment> ReadMoment(Arguments args) {
  bool epoch = false;
  bool subsecond = false;
  for (size_t i = 1; i < std::min<size_t>(args.size(), 3); ++i) {
    if (i == 1 && Equal(args[i], Value::Text("unixepoch"))) {
      epoch = true;
    } else if (Equal(args[i], Value::Text("subsec")) || Equal(args[i], Value::Text("subsecond"))) {
      subsecond = true;
    } else if (!args[i].is_null()) {
      return std::nullopt;
    }
  }

  const Value time = args[0];
  if (time.is_null() || time.type() == ValueType::kBlob) return std::nullopt;
  if (time.has_bytes() && !IsDecimal(time.bytes())) {
    const std::optional<Instant> instant = DateReader(time.bytes()).Read();
    return instant ? std::optional(Moment{*instant, subsecond}) : std::nullopt;
  }
  constexpr double kJulianEpoch = 2440587.5;
  constexpr double kFurthest = 8.64e15;  // A hundred million days.
  const double number = ToReal(time);
  const double milliseconds =
      epoch && !time.has_bytes() ? number * 1000 : (number - kJulianEpoch) * 86'400'000;
  if (std::isnan(milliseconds) || std::abs(milliseconds) > kFurthest) return std::nullopt;
  return Moment{Instant(chrono::milliseconds(static_cast<int64_t>(milliseconds))), subsecond};
}

Value UnixEpoch(Arguments args, Workspace&) {
  const std::optional<Moment> moment = ReadMoment(args);
  if (!moment) return {};
  const chrono::milliseconds since = moment->instant.time_since_epoch();
  if (moment->subsecond) return Value::Real(static_cast<double>(since.count()) / 1000);
  return Value::Integer(chrono::floor<chrono::seconds>(since).count());
}

Value DateTime(Arguments args, Workspace& space) {
  constexpr chrono::sys_days kFirst = chrono::year(0) / 1 / 1;
  constexpr chrono::sys_days kBeyond = chrono::year(10'000) / 1 / 1;
  const std::optional<Moment> moment = ReadMoment(args);
  if (!moment || moment->instant < kFirst || moment->instant >= kBeyond) return {};

  const chrono::sys_days day = chrono::floor<chrono::days>(moment->instant);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss time(moment->instant - day);
  return space.BuildText([&](std::string& out) {
    fmt::format_to(std::back_inserter(out), "{:04}-{:02}-{:02} {:02}:{:02}:{:02}",
                   static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                   static_cast<unsigned>(date.day()), time.hours().count(), time.minutes().count(),
                   time.seconds().count());
    if (moment->subsecond) fmt::format_to(std::back_inserter(out), ".{:03}", time.subseconds().count());
  });
}

constexpr auto kFunctions = std::to_array<Function>({
    {"unixepoch", UnixEpoch, Function::kTakesNull, 1, Function::kAny},
    {"datetime", DateTime, Function::kTakesNull, 1, Function::kAny},
});

}  // namespace

std::span<const Function> TimeFunctions() { return kFunctions; }

}  // namespace sakia::rules
