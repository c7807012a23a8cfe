#include "report/tensorboard_callback.h"

#include <cmath>

#include "train/history.h"

namespace yoke {
namespace {

/// The header and the last row, so that an epoch's work does not grow with the run.
History last_row_of(const std::string& csv) {
  const size_t header_end = csv.find('\n') + 1;
  const size_t last_row = csv.rfind('\n', csv.size() - 2) + 1;
  return History(csv.substr(0, header_end) + csv.substr(last_row));
}

}  // namespace

void TensorBoardCallback::on_start(const StartEvent& event) {
  events_.emplace(event.folder.path(), event.epochs_done);
  failures_ = {};
}

void TensorBoardCallback::on_epoch(const EpochEvent& event) {
  const History row = last_row_of(event.results);
  const std::scoped_lock lock(mutex_);
  failures_.attempt([&] {
    for (const std::string& column : row.columns) {
      const double value = row.at(0, column);
      if (column != "epoch" && !std::isnan(value)) events_->add_scalar(column, event.epoch - 1, value);
    }
  });
}

void TensorBoardCallback::on_end(const EndEvent& /*event*/) {
  failures_.throw_first();
}

void TensorBoardCallback::add_picture(const std::string& tag, int64_t step, int width, int height,
                                      const std::string& encoded) {
  const std::scoped_lock lock(mutex_);
  events_->add_image(tag, step, width, height, encoded);
}

}  // namespace yoke
