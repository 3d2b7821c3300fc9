#pragma once

#include <future>
#include <memory>

#include "api/nnapi/boundary.h"

/// A computation under way, or else a fence. Copies stand for the same event.
struct ANeuralNetworksEvent {
  /// Returns a result code.
  [[nodiscard]] int wait() const;

  std::shared_future<int> computation{};
  std::shared_ptr<const int> fence{};  ///< A file descriptor, closed with the last copy.
};
