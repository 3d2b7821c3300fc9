#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "api/nnapi/compilation.h"

namespace ranvier::nnapi {

/// An input or output of a compilation.
struct Role {
  std::shared_ptr<const CompiledModel> compiled;
  Side side;
  std::size_t index;

  friend bool operator==(const Role&, const Role&) = default;
};

/// What a memory descriptor says.
struct Purpose {
  std::vector<Role> roles;
  Declaration operand;  ///< The type of the roles, and all that is known of the shape.
};

enum class Access : std::uint8_t { read, write };

/// The bytes of a memory. Models and executions that use them share it with the client's handle.
struct Storage {
  /// Throws if the range passes the end, or the mapping does not allow the access.
  [[nodiscard]] std::span<std::byte> range(std::size_t offset, std::size_t length,
                                           Access access) const;

  std::shared_ptr<std::byte> data;
  std::size_t size = 0;
  bool is_readable = true;
  bool is_writable = true;
  std::optional<Purpose> purpose;  ///< If it came from a descriptor. Its shape is then static.
  std::atomic<bool> is_initialized = true;
};

}  // namespace ranvier::nnapi

struct ANeuralNetworksMemory {
  std::shared_ptr<ranvier::nnapi::Storage> storage;
};
