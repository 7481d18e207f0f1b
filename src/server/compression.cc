#include "server/compression.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <atomic>
#include <utility>

namespace sakia {
namespace {

constexpr std::string_view kFlushMarker("\0\0\xff\xff", 4);

// These libraries take their input without const, and leave it alone.
uint8_t* Bytes(std::string_view bytes) { return reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data())); }

void AppendLittleEndian(std::string& out, uint32_t number, int bytes) {
  for (; bytes > 0; --bytes, number >>= 8) out += static_cast<char>(number);
}

// Valid until the thread's next call.
std::string_view Joined(std::span<const Line> lines) {
  if (lines.size() == 1) return *lines.front();
  thread_local std::string joined;
  joined.clear();
  for (const Line& line : lines) joined += *line;
  return joined;
}

// Calls `write(room)`, which returns how much it used, until that leaves some room.
void AppendAll(std::string& out, const auto& write) {
  thread_local std::array<char, size_t{64} << 10> room;
  for (size_t used = room.size(); used == room.size(); out.append(room.data(), used))
    used = write(std::span(room));
}

class Gzip final : public Compressor {
 public:
  std::string Add(std::span<const Line> lines) override {
    const std::string_view bytes = Joined(lines);
    crc_ = crc32_gzip_refl(crc_, Bytes(bytes), bytes.size());
    size_ += bytes.size();
    return TakeHeader() + (bytes.size() < kWorthCompressing ? StoredBlock(bytes, false) : Deflate(bytes));
  }

  std::string Finish() override {
    std::string out = TakeHeader() + StoredBlock("", /*last=*/true);
    for (const uint32_t number : {crc_, size_}) AppendLittleEndian(out, number, 4);
    return out;
  }

 private:
  std::string TakeHeader() {
    return {"\x1f\x8b\x08\0\0\0\0\0\0\x03", std::exchange(started_, true) ? 0U : 10U};
  }

  static std::string StoredBlock(std::string_view bytes, bool last) {
    std::string block(1, last ? '\1' : '\0');
    for (const uint32_t size : {bytes.size(), ~bytes.size()}) AppendLittleEndian(block, size, 2);
    return block.append(bytes);
  }

  bool started_ = false;
  uint32_t crc_ = 0;
  uint32_t size_ = 0;  // It wraps, as the format says.
};

// The whole body is one frame, because some decoders stop after the first, as Node.js 24.16's does. A frame's
// blocks depend on the earlier ones, so it takes a context of its own. Only so many idle streams keep theirs;
// the others go on with raw blocks.
class Zstd final : public Compressor {
 public:
  Zstd() {
    ++contexts_;
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_windowLog, kWindowLog);
  }
  ~Zstd() override { Release(); }

  std::string Add(std::span<const Line> lines) override {
    started_ = true;
    std::string_view bytes = Joined(lines);
    if (context_) return Compress(bytes, ZSTD_e_flush);
    std::string out;
    for (std::string_view block; !bytes.empty(); bytes.remove_prefix(block.size())) {
      block = bytes.substr(0, size_t{1} << kWindowLog);
      AppendLittleEndian(out, block.size() << 3, 3);
      out += block;
    }
    return out;
  }

  std::string Finish() override { return context_ ? Compress("", ZSTD_e_end) : std::string("\1\0\0", 3); }

  void Rest() override {
    if (started_ && contexts_ > kIdleContexts) Release();
  }

 private:
  static constexpr int kWindowLog = 16;
  static constexpr int kIdleContexts = 64;

  std::string Compress(std::string_view bytes, ZSTD_EndDirective end) {
    std::string out;
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    size_t unflushed = 1;
    AppendAll(out, [&](std::span<char> room) {
      ZSTD_outBuffer output{room.data(), room.size(), 0};
      if (unflushed != 0) unflushed = ZSTD_compressStream2(context_.get(), &output, &input, end);
      SAKIA_CHECK(ZSTD_isError(unflushed) == 0);
      return output.pos;
    });
    SAKIA_CHECK(unflushed == 0);
    return out;
  }

  void Release() {
    if (context_) --contexts_;
    context_.reset();
  }

  static inline std::atomic<int> contexts_ = 0;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  bool started_ = false;
};

}  // namespace

std::string Deflate(std::string_view bytes) {
  struct Context {
    isal_zstream stream;
    std::array<uint8_t, ISAL_DEF_LVL1_DEFAULT> tables;
  };
  thread_local const auto context = std::make_unique<Context>();
  isal_zstream& stream = context->stream;
  isal_deflate_init(&stream);
  stream.level = 1;
  stream.level_buf = context->tables.data();
  stream.level_buf_size = context->tables.size();
  stream.flush = SYNC_FLUSH;
  stream.next_in = Bytes(bytes);
  stream.avail_in = bytes.size();

  std::string out;
  AppendAll(out, [&](std::span<char> room) {
    stream.next_out = reinterpret_cast<uint8_t*>(room.data());
    stream.avail_out = room.size();
    SAKIA_CHECK(isal_deflate(&stream) == COMP_OK);
    return room.size() - stream.avail_out;
  });
  SAKIA_CHECK(stream.avail_in == 0 && out.ends_with(kFlushMarker));
  return out;
}

Result<std::string> Inflate(std::string blocks, size_t max_bytes) {
  blocks += kFlushMarker;
  z_stream stream{.next_in = Bytes(blocks), .avail_in = static_cast<uInt>(blocks.size())};
  SAKIA_CHECK(inflateInit2(&stream, -MAX_WBITS) == Z_OK);
  std::string out;
  int outcome = Z_OK;
  AppendAll(out, [&](std::span<char> room) {
    stream.next_out = reinterpret_cast<uint8_t*>(room.data());
    stream.avail_out = room.size();
    if (out.size() <= max_bytes) outcome = inflate(&stream, Z_SYNC_FLUSH);
    return room.size() - stream.avail_out;
  });
  inflateEnd(&stream);
  if (out.size() > max_bytes) return Error(Code::kLimit, "it inflates to more than {} bytes", max_bytes);
  if (outcome == Z_OK || outcome == Z_STREAM_END || outcome == Z_BUF_ERROR) return out;
  return Error(Code::kInvalid, "its compressed bytes are damaged");
}

std::unique_ptr<Compressor> Compressor::For(std::string_view coding) {
  if (coding == "gzip") return std::make_unique<Gzip>();
  if (coding == "zstd") return std::make_unique<Zstd>();
  return nullptr;
}

}  // namespace sakia
