#include "engine/session.h"

#include "engine/error.h"

namespace yoke {

Session::Session(OpenDevice open_device, SessionHooks hooks)
    : hooks_(std::move(hooks)), context_(hooks_.logger), open_device_(std::move(open_device)) {}

Session::Session(Device& device, SessionHooks hooks)
    : hooks_(std::move(hooks)), context_(hooks_.logger), device_(&device) {}

Device& Session::device() {
  if (device_ == nullptr) {
    const SessionScope scope(context());
    opened_device_ = open_device_(*group_);
    device_ = opened_device_.get();
  }
  return *device_;
}

void Session::join(std::unique_ptr<ProcessGroup> group) {
  ensure(!opened_device_, "a session must join its job before it opens a device");
  group_ = std::move(group);
  if (group_->rank() > 0) context_.mute();
}

void Session::begin_stoppable_work() const {
  if (hooks_.on_stoppable) hooks_.on_stoppable();
}

}  // namespace yoke
