#include "base/bytes.h"

#include "base/hash.h"
#include "base/testing.h"

namespace sakia {
namespace {

TEST(Bytes, ReadsBackWhatWasAppended) {
  std::string bytes;
  AppendFixed(bytes, uint32_t{0x01020304});
  AppendVarint(bytes, UINT64_MAX);
  AppendSized(bytes, "text");
  EXPECT_EQ(Hex(bytes), "01020304ffffffffffffffffff010474657874");

  ByteReader in(bytes);
  EXPECT_EQ(in.Fixed<uint32_t>(), 0x01020304U);
  EXPECT_EQ(in.Varint(), UINT64_MAX);
  EXPECT_EQ(in.Sized(), "text");
  EXPECT_TRUE(in.ok() && in.empty());
}

TEST(Bytes, ReadingPastTheEndFails) {
  ByteReader in("\x05xy");
  EXPECT_EQ(in.Sized(), "");
  EXPECT_FALSE(in.ok());
  EXPECT_EQ(in.Varint(), 0U);
}

TEST(Bytes, Base64TakesBothAlphabets) {
  EXPECT_EQ(Base64("\xfb\xff"), "+/8=");
  EXPECT_EQ(Base64Url("\xfb\xff"), "-_8");
  for (const char* text : {"+/8=", "-_8", "+/\r\n8=\n"}) EXPECT_EQ(FromBase64(text), "\xfb\xff") << text;
  for (const char* text : {"a", "ab=c", "a b!"}) EXPECT_EQ(FromBase64(text), std::nullopt) << text;
  EXPECT_EQ(FromBase64(""), "");
}

TEST(Bytes, HexTakesEitherCase) {
  EXPECT_EQ(FromHex("fF10"), "\xff\x10");
  EXPECT_EQ(FromHex("f"), std::nullopt);
  EXPECT_EQ(FromHex("fg"), std::nullopt);
}

// Stored keys depend on these values.
TEST(Hash, MatchesThePublishedVectors) {
  EXPECT_EQ(SecureDigest("abc"), (Digest{0xba7816bf8f01cfea, 0x414140de5dae2223}));
  EXPECT_EQ(FastDigest(""), (Digest{0x99aa06d3014798d8, 0x6001c324468d497f}));
}

}  // namespace
}  // namespace sakia
