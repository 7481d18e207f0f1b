#include "base/address_rules.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <charconv>
#include <optional>

namespace sakia {
namespace {

// From IANA's special-purpose address registries, with multicast. IPv6's public unicast is in 2000::/3.
constexpr auto kLocalRanges = std::to_array<std::string_view>(
    {"0.0.0.0/8",     "10.0.0.0/8",      "100.64.0.0/10",  "127.0.0.0/8",    "169.254.0.0/16",
     "172.16.0.0/12", "192.0.0.0/24",    "192.0.2.0/24",   "192.88.99.0/24", "192.168.0.0/16",
     "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",    "::/3",
     "2001::/23",     "2001:db8::/32",   "2002::/16",      "3fff::/20",      "4000::/2",
     "8000::/1"});

constexpr int kMappingBits = 96;

std::optional<std::array<uint8_t, 16>> ParseAddress(std::string_view text) {
  text = text.substr(0, text.find('%'));  // Less the zone.
  const std::string ipv6 =
      fmt::format("{}{}", text.find(':') == std::string_view::npos ? "::ffff:" : "", text);
  std::array<uint8_t, 16> bytes{};
  const bool is_mapped_hex = text.find_first_of(":.") == std::string_view::npos;
  if (is_mapped_hex || inet_pton(AF_INET6, ipv6.c_str(), bytes.data()) != 1) return std::nullopt;
  return bytes;
}

bool IsIpv4(const std::array<uint8_t, 16>& address) {
  constexpr std::array<uint8_t, kMappingBits / 8> kMapping = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kMapping.begin(), kMapping.end(), address.begin());
}

}  // namespace

Result<std::vector<std::string>> LookUpHost(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return Error(Code::kUnavailable, "cannot find the host: {}. Check its name.", gai_strerror(error));
  }
  std::vector<std::string> addresses;
  for (const addrinfo* at = found; at; at = at->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    SAKIA_CHECK(
        getnameinfo(at->ai_addr, at->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0);
    addresses.emplace_back(text.data());
  }
  freeaddrinfo(found);
  return addresses;
}

bool AddressRules::Range::Contains(const Bytes& address) const {
  // A range of IPv6 addresses says nothing of the IPv4 ones that are mapped into it.
  if (IsIpv4(address) && prefix_bits < kMappingBits) return false;
  for (int bit = 0; bit < prefix_bits; ++bit) {
    if (((address.at(bit / 8) ^ first.at(bit / 8)) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool AddressRules::Reject(std::string_view range) {
  if (range == "local") return std::ranges::all_of(kLocalRanges, [&](auto local) { return Reject(local); });
  const std::string_view address = range.substr(0, range.find('/'));
  const std::optional<Bytes> first = ParseAddress(address);
  const int skipped = address.find(':') == std::string_view::npos ? kMappingBits : 0;
  int bits = 128 - skipped;
  if (address.size() < range.size()) {
    const auto [end, error] = std::from_chars(range.data() + address.size() + 1, range.end(), bits);
    if (error != std::errc() || end != range.end()) return false;
  }
  if (!first || bits < 0 || bits > 128 - skipped) return false;
  rejected_.push_back({*first, skipped + bits});
  return true;
}

bool AddressRules::Allows(std::string_view address) const {
  const std::optional<Bytes> bytes = ParseAddress(address);
  if (!bytes) return empty();
  if (rejects_ipv6_ && !IsIpv4(*bytes)) return false;
  return std::ranges::none_of(rejected_, [&](const Range& range) { return range.Contains(*bytes); });
}

Result<std::vector<std::string>> AddressRules::Resolve(const std::string& host,
                                                       const Resolver& resolver) const {
  SAKIA_ASSIGN(std::vector<std::string> addresses, resolver(host));
  for (const std::string& address : addresses) {
    if (Allows(address)) continue;
    return Error(Code::kMisconfigured,
                 "the host has the address {}, which is in reject_ip_ranges. Change one of them.", address);
  }
  return addresses;
}

}  // namespace sakia
