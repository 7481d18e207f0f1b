#include "base/random.h"

#include <openssl/rand.h>

#include "base/status.h"

namespace sakia {

uint64_t RandomNumber() {
  uint64_t number = 0;
  SAKIA_CHECK(RAND_bytes(reinterpret_cast<unsigned char*>(&number), sizeof number) == 1);
  return number;
}

}  // namespace sakia
