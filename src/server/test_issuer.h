// For tests: a fresh key that signs as an identity provider would, sharing no code with the verifier.
#pragma once

#include <fmt/core.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/bytes.h"
#include "server/jwk.h"

namespace sakia {

class Issuer {
 public:
  // `variant` is a secret, a curve or a count of RSA bits.
  Issuer(const std::string& type, const std::string& variant) : jwk{.kty = type}, secret_(variant) {
    if (type == "oct") {
      jwk.k = Base64Url(variant);
    } else if (type == "RSA") {
      key_.reset(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::stoul(variant)));
      jwk.n = Member(OSSL_PKEY_PARAM_RSA_N, Size());
      jwk.e = "AQAB";
    } else if (type == "EC") {
      key_.reset(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", variant.c_str()));
      jwk.crv = variant;
      jwk.x = Member(OSSL_PKEY_PARAM_EC_PUB_X, Size());
      jwk.y = Member(OSSL_PKEY_PARAM_EC_PUB_Y, Size());
    } else {
      key_.reset(EVP_PKEY_Q_keygen(nullptr, nullptr, variant.c_str()));
      std::string x(64, '\0');
      size_t size = x.size();
      EVP_PKEY_get_raw_public_key(key_.get(), Out(x), &size);
      jwk.crv = variant;
      jwk.x = Base64Url(x.substr(0, size));
    }
  }

  std::string Jwt(const std::string& algorithm, std::string_view claims,
                  std::string_view more_header = "") const {
    const std::string message =
        Base64Url(fmt::format(R"({{"alg":"{}"{}}})", algorithm, more_header)) + '.' + Base64Url(claims);
    return message + '.' +
           Base64Url(Sign(EVP_get_digestbyname(("SHA" + algorithm.substr(2)).c_str()), message));
  }

  Jwk jwk;

 private:
  static const unsigned char* In(std::string_view bytes) {
    return reinterpret_cast<const unsigned char*>(bytes.data());
  }
  static unsigned char* Out(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

  static std::string BytesOf(const BIGNUM* number, int size) {
    std::string bytes(size, '\0');
    BN_bn2binpad(number, Out(bytes), size);
    return bytes;
  }

  int Size() const { return (EVP_PKEY_get_bits(key_.get()) + 7) / 8; }

  std::string Member(const char* name, int size) const {
    BIGNUM* number = nullptr;
    EVP_PKEY_get_bn_param(key_.get(), name, &number);
    const std::string bytes = BytesOf(number, size);
    BN_free(number);
    return Base64Url(bytes);
  }

  std::string Sign(const EVP_MD* digest, std::string_view message) const {
    std::string signature(512, '\0');
    if (!key_) {
      unsigned size = 0;
      HMAC(digest, secret_.data(), static_cast<int>(secret_.size()), In(message), message.size(),
           Out(signature), &size);
      return signature.substr(0, size);
    }
    size_t size = signature.size();
    EVP_MD_CTX* context = EVP_MD_CTX_new();
    EVP_DigestSignInit(context, nullptr, digest, nullptr, key_.get());
    EVP_DigestSign(context, Out(signature), &size, In(message), message.size());
    EVP_MD_CTX_free(context);
    if (jwk.kty != "EC") return signature.substr(0, size);
    const unsigned char* der = In(signature);
    ECDSA_SIG* pair = d2i_ECDSA_SIG(nullptr, &der, static_cast<long>(size));
    signature = BytesOf(ECDSA_SIG_get0_r(pair), Size()) + BytesOf(ECDSA_SIG_get0_s(pair), Size());
    ECDSA_SIG_free(pair);
    return signature;
  }

  std::string secret_;
  std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key_{nullptr, EVP_PKEY_free};
};

}  // namespace sakia
