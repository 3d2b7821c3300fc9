#include "api/nnapi/event.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

using namespace ranvier;
using namespace ranvier::nnapi;

namespace {

int duplicate(int fd) {
  const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 1);  // The API counts descriptor 0 as invalid.
  require(copy > 0, "file descriptor {} cannot be duplicated", fd);
  return copy;
}

void wait_for_fence(int fd) {
  pollfd fence{.fd = fd, .events = POLLIN, .revents = 0};
  while (poll(&fence, 1, -1) < 0) {
    if (errno != EINTR && errno != EAGAIN) break;
  }
  if ((fence.revents & POLLIN) == 0 || (fence.revents & POLLERR) != 0) {
    refuse(ANEURALNETWORKS_OP_FAILED, "the fence reports an error, or can no longer be signalled");
  }
}

}  // namespace

int ANeuralNetworksEvent::wait() const {
  if (fence) return answer("ANeuralNetworksEvent_wait", [&] { wait_for_fence(*fence); });
  return computation.get();
}

int ANeuralNetworksEvent_createFromSyncFenceFd(int fd, ANeuralNetworksEvent** event) {
  return answer(__func__, [&] {
    clear_result(event);
    require(fd > 0, "a fence's file descriptor must be positive, got {}", fd);
    const std::shared_ptr<const int> fence(new int(duplicate(fd)), [](const int* owned) {
      close(*owned);
      delete owned;
    });
    *event = new ANeuralNetworksEvent{.fence = fence};
  });
}

int ANeuralNetworksEvent_getSyncFenceFd(const ANeuralNetworksEvent* event, int* fd) {
  return answer(__func__, [&] {
    expect_not_null(event, fd);
    *fd = -1;
    require(event->fence != nullptr, "the event has no fence");
    *fd = duplicate(*event->fence);
  });
}

int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event) {
  if (event == nullptr) return answer(__func__, [&] { expect_not_null(event); });
  return event->wait();
}

void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event) {
  if (event != nullptr) static_cast<void>(event->wait());
  delete event;
}
