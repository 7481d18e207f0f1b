#include "source/mysql/statement.h"

#include <gtest/gtest.h>

namespace sakia::mysql {
namespace {

bool Changes(std::string_view text, std::string_view schema = "app") {
  return Statement(text, schema).MayChangeRowsOf({"app", "Lists"});
}

TEST(Statement, AnyThatNamesATableMayChangeIt) {
  for (const char* text :
       {"TRUNCATE Lists", "/* create */ -- create\n# create\nalter table `Lists` drop partition p0",
        "RENAME TABLE a TO b, c TO Lists", "/*!40000 DROP TABLE Lists*/", "UPDATE Lists SET a=1",
        "DROP DATABASE app", "some future statement on Lists"}) {
    EXPECT_TRUE(Changes(text)) << text;
  }
  EXPECT_TRUE(Changes("TRUNCATE app.Lists", "other"));
  EXPECT_TRUE(Statement("TRUNCATE `a``b`", "app").MayChangeRowsOf({"app", "a`b"}));
}

TEST(Statement, OthersLeaveItAlone) {
  for (const char* text :
       {"TRUNCATE Lists_old", "DROP TABLE my_Lists", "CREATE INDEX i ON Lists (a)", "DROP INDEX i ON Lists",
        "GRANT SELECT ON Lists TO u", "ANALYZE TABLE Lists", "DROP DATABASE Lists"}) {
    EXPECT_FALSE(Changes(text)) << text;
  }
  EXPECT_FALSE(Changes("TRUNCATE Lists", "other"));
}

TEST(Statement, AnXaTransactionHasOneNameThroughout) {
  const Statement start("XA START X'61',X'',1", "");
  const Statement commit("XA COMMIT X'61',X'',1", "");
  EXPECT_EQ(start.kind(), Statement::Kind::kXaStart);
  EXPECT_EQ(commit.kind(), Statement::Kind::kXaCommit);
  EXPECT_EQ(start.xid(), commit.xid());
  EXPECT_NE(start.xid(), Statement("XA COMMIT X'62',X'',1", "").xid());
}

}  // namespace
}  // namespace sakia::mysql
