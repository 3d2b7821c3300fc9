#include "api/nnapi/boundary.h"

#include <algorithm>
#include <new>

#include "base/log.h"

namespace ranvier::nnapi {
namespace {

int report(const char* function, const char* reason, ResultCode code) noexcept {
  try {
    log_line("{}: {}", function, reason);
    return code;
  } catch (...) {
    return code;  // There is not even memory for the message.
  }
}

}  // namespace

void refuse(ResultCode code, const std::string& message) { throw Refusal(code, message); }

int answer(const char* function, FunctionRef<void()> body) noexcept {
  try {
    body();
    return ANEURALNETWORKS_NO_ERROR;
  } catch (const Refusal& refusal) {
    return report(function, refusal.what(), refusal.code);
  } catch (const Error& error) {
    const bool is_limit = error.kind() == ErrorKind::limit;
    return report(function, error.what(),
                  is_limit ? ANEURALNETWORKS_OUT_OF_MEMORY : ANEURALNETWORKS_BAD_DATA);
  } catch (const std::bad_alloc&) {
    return report(function, "out of memory", ANEURALNETWORKS_OUT_OF_MEMORY);
  } catch (const std::exception& error) {
    return report(function, error.what(), ANEURALNETWORKS_OP_FAILED);
  }
}

std::size_t checked_index(std::string_view what, std::int64_t index, std::size_t count) {
  require(index >= 0 && static_cast<std::size_t>(index) < count,
          "{} {} does not exist; there are {}", what, index, count);
  return static_cast<std::size_t>(index);
}

std::chrono::nanoseconds to_duration(std::uint64_t nanoseconds) {
  constexpr auto longest = static_cast<std::uint64_t>(std::chrono::nanoseconds::max().count());
  return std::chrono::nanoseconds(std::min(nanoseconds, longest));
}

}  // namespace ranvier::nnapi
