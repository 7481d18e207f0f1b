// Status assertions for tests.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>

#include "base/status.h"

namespace sakia {

inline ::testing::AssertionResult IsOk(const Status& status) {
  return status.ok() ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << status.message();
}

#define ASSERT_OK(status) ASSERT_TRUE(::sakia::IsOk(status))
#define EXPECT_OK(status) EXPECT_TRUE(::sakia::IsOk(status))

// These fail the running test on an error, from any depth of helper.
inline void Must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

template <typename T>
T Must(Result<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace sakia
