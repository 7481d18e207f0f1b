// JSON Web Keys and their signatures. The doorway to OpenSSL for tokens.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/status.h"

struct evp_pkey_st;

namespace sakia {

// The members of RFC 7517, as written: key material is base64url. Empty means absent.
struct Jwk {
  // `member(name)` gives each one's text.
  static Jwk From(const auto& member) {
    return {member("kty"), member("kid"), member("alg"), member("k"), member("n"),
            member("e"),   member("crv"), member("x"),   member("y")};
  }
  std::string kty;
  std::string kid;
  std::string alg;
  std::string k;
  std::string n;
  std::string e;
  std::string crv;
  std::string x;
  std::string y;
};

// Immutable, and safe to share between threads.
class SignatureKey {
 public:
  // kMisconfigured names the member at fault, never its value.
  static Result<SignatureKey> Import(const Jwk& jwk);

  // HS, RS and ES at 256, 384 and 512, and EdDSA.
  static bool IsSupported(std::string_view algorithm);

  // Whether `algorithm` is the key's `alg` or, if it has none, suits its type and curve.
  bool Allows(std::string_view algorithm) const;

  // False unless Allows(algorithm).
  bool Verify(std::string_view algorithm, std::string_view message, std::string_view signature) const;

  // Requires an `oct` key that allows `algorithm`.
  std::string Sign(std::string_view algorithm, std::string_view message) const;

 private:
  std::string type_;
  std::string curve_;
  std::string algorithm_;
  std::string secret_;
  std::shared_ptr<evp_pkey_st> public_key_;
};

}  // namespace sakia
