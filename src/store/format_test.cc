// Format 1, byte for byte. If one of these fails, stored data would no longer open: raise the format and
// migrate.
#include "base/testing.h"
#include "store/chunk.h"
#include "store/record_codec.h"

namespace sakia {
namespace {

template <typename Record>
void ExpectStoredAs(const Record& record, std::string_view hex) {
  EXPECT_EQ(Hex(EncodeRecord(record)), hex);
  EXPECT_EQ(Must(DecodeRecord<Record>(*FromHex(hex))), record);
}

TEST(StoredFormat, Records) {
  ExpectStoredAs(StreamRecord{StreamId{1},
                              "l",
                              "i",
                              ConfigId{2},
                              ConfigId{3},
                              true,
                              {{"p"}, {"t"}, 300},
                              {"c"},
                              {OpId{4}, {"k"}}},
                 "01016c0169010201030101700174ac02016304016b");
  ExpectStoredAs(ConfigRecord{ConfigId{1}, "x", {{DefinitionId{2}, {3, 4}, "l"}}},
                 "010178010200000000000000030000000000000004016c");
  ExpectStoredAs(TableRecord{TableId{1},
                             2,
                             {DefinitionId{3}},
                             "s",
                             "l",
                             {{"n", "c"}},
                             BackfillPhase::kDone,
                             4,
                             {"p"},
                             "k",
                             true},
                 "010201030173016c01016e016302040170016b01");
  ExpectStoredAs(BucketHead{OpId{1}, 2, 3, 4, 5, 6, 7, "k"}, "01020304050607016b");
  ExpectStoredAs(BucketUpkeep{1, OpId{2}, OpId{3}, 4, 5, 6, Time(Duration(7)), Time(Duration(8)), true},
                 "01020304050601070801");
  ExpectStoredAs(StreamUpkeep{OpId{1}, OpId{2}, OpId{3}}, "010203");
  ExpectStoredAs(WriteCheckpoint{1, {"p"}}, "010170");
}

TEST(StoredFormat, Chunks) {
  ChunkWriter writer;
  writer.Start({OpId{5}, 0x01020304, 3});
  writer.Add({OpId{6}, OpKind::kPut, 7, OpId{4}, {"t", "i", "s"}, "{}"});
  writer.Add({OpId{8}, OpKind::kMove, 9});
  EXPECT_EQ(Hex(writer.Finish().at(0).bytes),
            "0501020304030209"
            "040000000702"
            "0a00000009"
            "017401730169027b7d");
}

TEST(StoredFormat, Digests) {
  EXPECT_EQ(SecureDigest("abc"), (Digest{0xba7816bf8f01cfea, 0x414140de5dae2223}));
  EXPECT_EQ(FastDigest(""), (Digest{0x99aa06d3014798d8, 0x6001c324468d497f}));
}

}  // namespace
}  // namespace sakia
