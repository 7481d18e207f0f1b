#include "source/mysql/gtid_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "source/mysql/wire.h"

namespace sakia::mysql {
namespace {

constexpr size_t kUuidBytes = 16;
constexpr char kAfter = 'a';
constexpr char kWithin = 'w';

// Takes `text` up to the next `separator`, which it drops.
std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

// Zero unless it is a transaction's number.
uint64_t NumberOf(std::string_view text) {
  int64_t number = 0;
  const bool whole = std::from_chars(text.begin(), text.end(), number).ptr == text.end();
  return whole ? std::max<int64_t>(number, 0) : 0;
}

}  // namespace

std::optional<GtidSet> GtidSet::Parse(std::string_view text) {
  std::string compact(text);
  std::erase_if(compact, [](char c) { return c == ' ' || c == '\n'; });
  GtidSet set;
  for (text = compact; !text.empty();) {
    std::string_view parts = TakeUntil(text, ',');
    std::string digits(TakeUntil(parts, ':'));
    std::erase(digits, '-');
    Origin origin = FromHex(digits).value_or("");
    if (origin.size() != kUuidBytes) return std::nullopt;
    while (!parts.empty()) {
      std::string_view part = TakeUntil(parts, ':');
      if (part.find_first_of("0123456789") != 0) {
        origin.erase(kUuidBytes).append(part);
        continue;
      }
      part = TakeUntil(part, '#');  // What follows is the thread that owns it.
      const uint64_t first = NumberOf(TakeUntil(part, '-'));
      const uint64_t last = part.empty() ? first : NumberOf(part);
      if (first == 0 || last < first) return std::nullopt;
      set.Add(origin, first, last);
    }
  }
  return set;
}

std::string GtidSet::Text() const {
  std::string text;
  for (const auto& [origin, runs] : runs_) {
    std::string uuid = Hex(origin.substr(0, kUuidBytes));
    for (const size_t dash : {8, 13, 18, 23}) uuid.insert(dash, 1, '-');
    text.append(text.empty() ? "" : ",").append(uuid);
    if (origin.size() > kUuidBytes) text.append(":").append(origin, kUuidBytes);
    for (const auto [first, last] : runs)
      text += first == last ? fmt::format(":{}", first) : fmt::format(":{}-{}", first, last);
  }
  return text;
}

std::string GtidSet::Encode() const {
  // Only servers that have tags know the form that holds them.
  const bool tagged =
      std::ranges::any_of(runs_, [](const auto& entry) { return entry.first.size() > kUuidBytes; });
  std::string out;
  AppendLittle(out, tagged ? uint64_t{1} << 56 | runs_.size() << 8 | 1 : runs_.size(), 8);
  for (const auto& [origin, runs] : runs_) {
    out.append(origin, 0, kUuidBytes);
    if (tagged) out.append(1, static_cast<char>(2 * (origin.size() - kUuidBytes))).append(origin, kUuidBytes);
    AppendLittle(out, runs.size(), 8);
    for (const auto [first, last] : runs) {
      AppendLittle(out, first, 8);
      AppendLittle(out, last + 1, 8);
    }
  }
  return out;
}

void GtidSet::Add(const Origin& origin, uint64_t first, uint64_t last) {
  std::vector<Run>& runs = runs_[origin];
  const auto from = std::ranges::lower_bound(runs, first - 1, {}, &Run::last);
  const auto to = std::ranges::upper_bound(runs, last + 1, {}, &Run::first);
  const Run joined =
      from == to ? Run{first, last} : Run{std::min(first, from->first), std::max(last, std::prev(to)->last)};
  runs.insert(runs.erase(from, to), joined);
}

uint64_t GtidSet::size() const {
  uint64_t size = 0;
  for (const auto& [origin, runs] : runs_) {
    for (const auto [first, last] : runs) size += last - first + 1;
  }
  return size;
}

uint64_t GtidSet::Shared(const GtidSet& other) const {
  uint64_t shared = 0;
  for (const auto& [origin, runs] : runs_) {
    const auto theirs = other.runs_.find(origin);
    if (theirs == other.runs_.end()) continue;
    for (const auto [first, last] : runs) {
      for (auto run = std::ranges::lower_bound(theirs->second, first, {}, &Run::last);
           run != theirs->second.end() && run->first <= last; ++run)
        shared += std::min(last, run->last) - std::max(first, run->first) + 1;
    }
  }
  return shared;
}

Position PositionAt(uint64_t transactions) {
  Position position;
  AppendFixed(position.bytes, transactions);
  return position;
}

Position PositionAfter(const GtidSet& done) { return {PositionAt(done.size()).bytes + kAfter + done.Text()}; }

Position PositionWithin(uint64_t transactions, const Origin& origin, uint64_t number) {
  Position position{PositionAt(transactions).bytes + kWithin + origin};
  AppendFixed(position.bytes, number);
  return position;
}

std::optional<GtidSet> SetOf(const Position& position) {
  ByteReader in(position.bytes);
  in.Bytes(sizeof(uint64_t));
  return in.Fixed<uint8_t>() == kAfter ? GtidSet::Parse(in.rest()) : std::nullopt;
}

}  // namespace sakia::mysql
