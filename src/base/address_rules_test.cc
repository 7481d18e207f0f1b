#include "base/address_rules.h"

#include "base/testing.h"

namespace sakia {
namespace {

AddressRules Rejecting(std::initializer_list<std::string_view> ranges) {
  AddressRules rules;
  for (const std::string_view range : ranges) EXPECT_TRUE(rules.Reject(range)) << range;
  return rules;
}

TEST(AddressRules, LocalIsAllButPublicUnicast) {
  const AddressRules rules = Rejecting({"local"});
  for (const char* address :
       {"0.0.0.0", "10.1.2.3", "100.127.0.1", "127.8.8.8", "169.254.1.1", "172.31.255.255", "192.168.0.1",
        "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fd00::1", "ff02::1", "::ffff:10.0.0.1",
        "64:ff9b::a00:1", "2002:a00:1::", "no address"}) {
    EXPECT_FALSE(rules.Allows(address)) << address;
  }
  for (const char* address : {"11.0.0.1", "100.128.0.1", "172.32.0.1", "::ffff:11.0.0.1", "2a00::1"})
    EXPECT_TRUE(rules.Allows(address)) << address;
}

TEST(AddressRules, TakesRangesOfEitherFamily) {
  AddressRules rules = Rejecting({"10.0.0.0/9", "11.0.0.1", "2a00::/16"});
  EXPECT_FALSE(rules.Allows("10.127.0.1"));
  EXPECT_TRUE(rules.Allows("10.128.0.1"));
  EXPECT_FALSE(rules.Allows("::ffff:b00:1"));
  EXPECT_TRUE(rules.Allows("11.0.0.2"));
  EXPECT_FALSE(rules.Allows("2a00:1::1"));
  EXPECT_TRUE(rules.Allows("2a01::1"));
  rules.RejectIpv6();
  EXPECT_FALSE(rules.Allows("2a01::1"));
  EXPECT_TRUE(Rejecting({"::/0"}).Allows("11.0.0.1"));
  EXPECT_TRUE(Rejecting({"0.0.0.0/0"}).Allows("2a01::1"));

  for (const char* range :
       {"", "10", "private", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "::/129", "10.0.0.0/8x"})
    EXPECT_FALSE(rules.Reject(range)) << range;
}

TEST(AddressRules, RefusesAHostWithAnyRejectedAddress) {
  const Resolver stand_in = [](const std::string& host) -> Result<std::vector<std::string>> {
    if (host == "mixed.test") return std::vector<std::string>{"11.0.0.1", "127.0.0.1"};
    return std::vector<std::string>{"11.0.0.1"};
  };
  const AddressRules rules = Rejecting({"local"});
  EXPECT_THAT(Must(rules.Resolve("public.test", stand_in)), ::testing::ElementsAre("11.0.0.1"));
  EXPECT_EQ(rules.Resolve("mixed.test", stand_in).status().code(), Code::kMisconfigured);
  EXPECT_EQ(Must(AddressRules().Resolve("mixed.test", stand_in)).size(), 2);
}

}  // namespace
}  // namespace sakia
