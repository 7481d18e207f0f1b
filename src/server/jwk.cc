#include "server/jwk.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/param_build.h>

#include <algorithm>
#include <array>

#include "base/bytes.h"

namespace sakia {
namespace {

struct Algorithm {
  std::string_view name;
  std::string_view key_type;
  const EVP_MD* (*digest)();  // Null if the signature scheme does its own hashing.
  std::string_view curve;
  size_t coordinate_size;
};

constexpr std::array<Algorithm, 11> kAlgorithms = {{
    {"HS256", "oct", EVP_sha256},
    {"HS384", "oct", EVP_sha384},
    {"HS512", "oct", EVP_sha512},
    {"RS256", "RSA", EVP_sha256},
    {"RS384", "RSA", EVP_sha384},
    {"RS512", "RSA", EVP_sha512},
    {"ES256", "EC", EVP_sha256, "P-256", 32},
    {"ES384", "EC", EVP_sha384, "P-384", 48},
    {"ES512", "EC", EVP_sha512, "P-521", 66},
    {"EdDSA", "OKP", nullptr, "Ed25519"},
    {"EdDSA", "OKP", nullptr, "Ed448"},
}};

// An empty `name` matches any.
const Algorithm* FindAlgorithm(std::string_view name, std::string_view key_type, std::string_view curve) {
  const auto* found = std::ranges::find_if(kAlgorithms, [&](const Algorithm& algorithm) {
    return (name.empty() || algorithm.name == name) && algorithm.key_type == key_type &&
           algorithm.curve == curve;
  });
  return found == kAlgorithms.end() ? nullptr : found;
}

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
using PublicKey = Owned<EVP_PKEY>;

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

BIGNUM* NewNumber(std::string_view bytes) {
  return BN_bin2bn(Unsigned(bytes), static_cast<int>(bytes.size()), nullptr);
}

Result<std::string> Decode(std::string_view member, std::string_view text) {
  std::optional<std::string> bytes = FromBase64(text);
  if (!bytes) return Error(Code::kMisconfigured, "`{}` is not base64url. Encode the key's bytes so", member);
  if (bytes->empty()) return Error(Code::kMisconfigured, "`{}` is missing or empty", member);
  return *std::move(bytes);
}

// Null if OpenSSL refuses the parameters.
PublicKey KeyFrom(const char* type, OSSL_PARAM_BLD* builder) {
  const Owned<OSSL_PARAM> parameters(OSSL_PARAM_BLD_to_param(builder), OSSL_PARAM_free);
  const Owned<EVP_PKEY_CTX> context(EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr), EVP_PKEY_CTX_free);
  EVP_PKEY* key = nullptr;
  if (parameters && context && EVP_PKEY_fromdata_init(context.get()) == 1) {
    EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_PUBLIC_KEY, parameters.get());
  }
  ERR_clear_error();
  return {key, EVP_PKEY_free};
}

Result<PublicKey> ImportRsa(const Jwk& jwk) {
  SAKIA_ASSIGN(const std::string n, Decode("n", jwk.n));
  SAKIA_ASSIGN(const std::string e, Decode("e", jwk.e));
  const Owned<BIGNUM> modulus(NewNumber(n), BN_free);
  const Owned<BIGNUM> exponent(NewNumber(e), BN_free);
  if (const int bits = BN_num_bits(modulus.get()); bits < 2048) {
    return Error(Code::kMisconfigured, "`n` has {} bits. Use an RSA key of at least 2048", bits);
  }
  const Owned<OSSL_PARAM_BLD> builder(OSSL_PARAM_BLD_new(), OSSL_PARAM_BLD_free);
  OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
  OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
  PublicKey key = KeyFrom("RSA", builder.get());
  // With an exponent of 1, anyone could sign.
  if (!key || BN_is_one(exponent.get()) == 1 || BN_is_odd(exponent.get()) == 0) {
    return Error(Code::kMisconfigured, "`n` and `e` are not an RSA public key");
  }
  return key;
}

Result<PublicKey> ImportCurve(const Jwk& jwk, const Algorithm& algorithm) {
  SAKIA_ASSIGN(std::string point, Decode("x", jwk.x));
  const Owned<OSSL_PARAM_BLD> builder(OSSL_PARAM_BLD_new(), OSSL_PARAM_BLD_free);
  const bool weierstrass = algorithm.key_type == "EC";
  if (weierstrass) {
    SAKIA_ASSIGN(const std::string y, Decode("y", jwk.y));
    // Some libraries drop a coordinate's leading zeros.
    const auto padded = [&](const std::string& coordinate) {
      return std::string(std::max(algorithm.coordinate_size, coordinate.size()) - coordinate.size(), '\0') +
             coordinate;
    };
    point = '\x04' + padded(point) + padded(y);
    OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME, jwk.crv.c_str(), 0);
  }
  OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(), point.size());
  PublicKey key = KeyFrom(weierstrass ? "EC" : jwk.crv.c_str(), builder.get());
  if (!key) return Error(Code::kMisconfigured, "the coordinates are not a point on {}", algorithm.curve);
  return key;
}

// A JWT holds ECDSA's two numbers side by side, and OpenSSL wants DER. Empty if the length is wrong.
std::string EcdsaToDer(std::string_view signature, size_t half) {
  if (signature.size() != 2 * half) return {};
  const Owned<ECDSA_SIG> pair(ECDSA_SIG_new(), ECDSA_SIG_free);
  ECDSA_SIG_set0(pair.get(), NewNumber(signature.substr(0, half)), NewNumber(signature.substr(half)));
  std::string der(i2d_ECDSA_SIG(pair.get(), nullptr), '\0');
  auto* out = reinterpret_cast<unsigned char*>(der.data());
  i2d_ECDSA_SIG(pair.get(), &out);
  return der;
}

}  // namespace

Result<SignatureKey> SignatureKey::Import(const Jwk& jwk) {
  SignatureKey key;
  key.type_ = jwk.kty;
  key.algorithm_ = jwk.alg;
  if (jwk.kty == "EC" || jwk.kty == "OKP") {
    key.curve_ = jwk.crv;
  } else if (jwk.kty != "oct" && jwk.kty != "RSA") {
    return Error(Code::kMisconfigured, "`kty` must be oct, RSA, EC or OKP");
  }
  if (!FindAlgorithm("", key.type_, key.curve_)) {
    return Error(Code::kMisconfigured, "`crv` must be {}",
                 jwk.kty == "EC" ? "P-256, P-384 or P-521" : "Ed25519 or Ed448");
  }
  const Algorithm* algorithm = FindAlgorithm(jwk.alg, key.type_, key.curve_);
  if (!algorithm) {
    return Error(Code::kMisconfigured, "`alg` does not suit this key. Use one that does, such as {}",
                 FindAlgorithm("", key.type_, key.curve_)->name);
  }
  if (jwk.kty == "oct") {
    SAKIA_ASSIGN(key.secret_, Decode("k", jwk.k));
  } else {
    SAKIA_ASSIGN(key.public_key_, jwk.kty == "RSA" ? ImportRsa(jwk) : ImportCurve(jwk, *algorithm));
  }
  return key;
}

bool SignatureKey::IsSupported(std::string_view algorithm) {
  return std::ranges::find(kAlgorithms, algorithm, &Algorithm::name) != kAlgorithms.end();
}

bool SignatureKey::Allows(std::string_view algorithm) const {
  return !algorithm.empty() && (algorithm_.empty() || algorithm_ == algorithm) &&
         FindAlgorithm(algorithm, type_, curve_) != nullptr;
}

bool SignatureKey::Verify(std::string_view algorithm, std::string_view message,
                          std::string_view signature) const {
  if (!Allows(algorithm)) return false;
  if (!public_key_) {
    const std::string expected = Sign(algorithm, message);
    return signature.size() == expected.size() &&
           CRYPTO_memcmp(signature.data(), expected.data(), expected.size()) == 0;
  }
  const Algorithm& scheme = *FindAlgorithm(algorithm, type_, curve_);
  const std::string encoded =
      type_ == "EC" ? EcdsaToDer(signature, scheme.coordinate_size) : std::string(signature);
  const Owned<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const EVP_MD* digest = scheme.digest ? scheme.digest() : nullptr;
  const bool valid = EVP_DigestVerifyInit(context.get(), nullptr, digest, nullptr, public_key_.get()) == 1 &&
                     EVP_DigestVerify(context.get(), Unsigned(encoded), encoded.size(), Unsigned(message),
                                      message.size()) == 1;
  ERR_clear_error();
  return valid;
}

std::string SignatureKey::Sign(std::string_view algorithm, std::string_view message) const {
  SAKIA_CHECK(!secret_.empty() && Allows(algorithm));
  std::array<unsigned char, EVP_MAX_MD_SIZE> mac{};
  unsigned size = 0;
  SAKIA_CHECK(HMAC(FindAlgorithm(algorithm, type_, curve_)->digest(), secret_.data(),
                   static_cast<int>(secret_.size()), Unsigned(message), message.size(), mac.data(), &size));
  return {mac.begin(), mac.begin() + size};
}

}  // namespace sakia
