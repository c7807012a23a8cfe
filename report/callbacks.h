// What a training run writes for people, as callbacks.
//
//   Callbacks callbacks = standard_callbacks(config);
//   callbacks.push_back(std::make_shared<MyCallback>());
//   train(prepare_run(config), session, callbacks);
//
// A caller that wants only some of them lists those, as in {csv_callback(), console_callback(config)}.
#pragma once

#include "train/callback.h"

namespace yoke {

class TensorBoardCallback;

/// The log's lines, and the progress bar.
std::shared_ptr<TrainCallback> console_callback(const TrainConfig& config);
/// results.csv and per_class.csv.
std::shared_ptr<TrainCallback> csv_callback();
/// report.html and the pictures beside it. If `tensorboard` is given, it also gets the pictures, and must
/// come earlier in the list. `batch_size` is negative if it is not settled yet.
std::shared_ptr<TrainCallback> html_callback(int batch_size,
                                             std::shared_ptr<TensorBoardCallback> tensorboard = nullptr);
/// evolve.png, for a search.
std::shared_ptr<TrainCallback> evolution_chart_callback();

/// Those that `yoke train` uses with this config.
Callbacks standard_callbacks(const TrainConfig& config);

}  // namespace yoke
