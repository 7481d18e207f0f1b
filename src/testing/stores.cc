#include "testing/stores.h"

#include "store/rocksdb/embedded_store.h"
#include "testing/memory_store.h"

namespace sakia {

uint64_t SeedCount(uint64_t usual) {
  const char* effort =
      std::getenv("SAKIA_TEST_EFFORT");  // NOLINT(concurrency-mt-unsafe): no test sets variables.
  return usual * (effort != nullptr ? std::stoull(effort) : 1);
}

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / fmt::format("sakia-test-{:x}", RandomNumber())) {}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

TestStore::TestStore(std::string_view kind)
    : store(kind == "memory" ? MakeMemoryStore(clock) : Must(OpenEmbeddedStore(folder.path(), clock))) {}

}  // namespace sakia
