#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

namespace ranvier {

/// A list whose copies share their memory until one of them is edited.
template <class T>
class SharedList {
 public:
  SharedList() = default;
  SharedList(std::vector<T> items)  // NOLINT(google-explicit-constructor): stands in for it
      : items_(items.empty() ? nullptr : std::make_shared<std::vector<T>>(std::move(items))) {}
  SharedList(std::initializer_list<T> items) : SharedList(std::vector<T>(items)) {}

  [[nodiscard]] std::size_t size() const { return items_ ? items_->size() : 0; }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] const T* begin() const { return items_ ? items_->data() : nullptr; }
  [[nodiscard]] const T* end() const { return begin() + size(); }
  const T& operator[](std::size_t index) const { return (*items_)[index]; }
  /// Whether all items have the same bytes.
  [[nodiscard]] bool is_uniform() const {
    return size() < 2 || std::memcmp(begin(), begin() + 1, (size() - 1) * sizeof(T)) == 0;
  }
  [[nodiscard]] std::vector<T> to_vector() const { return {begin(), end()}; }

  /// The result is this list's own only until the list is copied.
  std::vector<T>& edit() {
    if (items_.use_count() != 1) items_ = std::make_shared<std::vector<T>>(to_vector());
    return *items_;
  }

  friend bool operator==(const SharedList& a, const SharedList& b) {
    return std::ranges::equal(a, b);
  }

 private:
  std::shared_ptr<std::vector<T>> items_;
};

}  // namespace ranvier
