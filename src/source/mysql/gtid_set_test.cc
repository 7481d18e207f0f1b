#include "source/mysql/gtid_set.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/bytes.h"

namespace sakia::mysql {
namespace {

const std::string kA = "aaaaaaaa-0000-0000-0000-000000000001";
const std::string kB = "bbbbbbbb-0000-0000-0000-000000000002";

GtidSet Set(const std::string& text) { return GtidSet::Parse(text).value(); }

TEST(GtidSet, ReadsSeveralServersAndTagsAndJoinsRuns) {
  const GtidSet set = Set(kB + ":7:1-3:4-5:job:2,\n" + kA + ":9#12:11#13:10#14");
  EXPECT_EQ(set.Text(), kA + ":9-11," + kB + ":1-5:7," + kB + ":job:2");
  EXPECT_EQ(set.size(), 10U);
  EXPECT_EQ(Set(set.Text()).Text(), set.Text());
  EXPECT_EQ(Set("").size(), 0U);
}

TEST(GtidSet, RefusesWhatIsMalformed) {
  for (const std::string& text :
       {std::string("a:1"), kA + ":0", kA + ":5-4", kA + ":1x", kA + ":9223372036854775808"})
    EXPECT_FALSE(GtidSet::Parse(text)) << text;
}

TEST(GtidSet, CountsWhatTwoShare) {
  const GtidSet large = Set(kA + ":1-10:20-30," + kB + ":1-3");
  EXPECT_EQ(large.Shared(Set(kA + ":5-25")), 12U);
  EXPECT_TRUE(large.Contains(Set(kA + ":2:21-30")));
  EXPECT_FALSE(large.Contains(Set(kB + ":1-4")));
}

TEST(GtidSet, PositionsRiseWhicheverServerATransactionIsFrom) {
  const GtidSet before = Set(kB + ":1-255");
  const GtidSet after = Set(kA + ":1," + kB + ":1-255");
  const std::vector positions = {PositionAt(255), PositionAfter(before),
                                 PositionWithin(255, std::string(16, '\0'), 1), PositionAt(256),
                                 PositionAfter(after)};
  EXPECT_EQ(std::ranges::adjacent_find(positions, std::greater_equal()), positions.end());
  EXPECT_EQ(SetOf(positions.back()).value().Text(), after.Text());
  EXPECT_FALSE(SetOf(positions[2]));
}

}  // namespace
}  // namespace sakia::mysql
