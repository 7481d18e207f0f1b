// Which IP addresses a host that is named in the config may resolve to.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace sakia {

// The host's addresses, as text. It blocks. kUnavailable if it has none.
using Resolver = std::function<Result<std::vector<std::string>>(const std::string& host)>;
Result<std::vector<std::string>> LookUpHost(const std::string& host);

// By default it allows every address. An IPv4 address is the same whether or not it is mapped into IPv6.
class AddressRules {
 public:
  // `range` is an address, a CIDR range, or `local` for all but public unicast. False if it is none of those.
  bool Reject(std::string_view range);
  void RejectIpv6() { rejects_ipv6_ = true; }

  bool empty() const { return rejected_.empty() && !rejects_ipv6_; }
  // Unless empty(), text that is no address is not allowed.
  bool Allows(std::string_view address) const;

  // Connect to what this returns, and not to the name, which may resolve otherwise the next time.
  // kMisconfigured if any of the host's addresses is rejected.
  Result<std::vector<std::string>> Resolve(const std::string& host,
                                           const Resolver& resolver = LookUpHost) const;

 private:
  using Bytes = std::array<uint8_t, 16>;
  struct Range {
    bool Contains(const Bytes& address) const;

    Bytes first;
    int prefix_bits;
  };

  std::vector<Range> rejected_;
  bool rejects_ipv6_ = false;
};

}  // namespace sakia
