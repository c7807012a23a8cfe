#include "report/callbacks.h"

#include "report/charts.h"
#include "report/pictures.h"
#include "report/report_writer.h"
#include "report/tensorboard_callback.h"

namespace yoke {
namespace {

class CsvCallback : public TrainCallback {
 public:
  void on_start(const StartEvent& event) override {
    folder_ = &event.folder;
    names_ = event.data.names;
  }
  void on_results(const ResultsEvent& event) override {
    // Until the run ends, its last checkpoint holds the table too, so a power cut cannot lose it.
    using enum OutputFolder::Survives;
    folder_->save_text("results.csv", event.results, event.is_last ? power_cut : kill);
  }
  void on_end(const EndEvent& event) override { write_class_table(*folder_, event.best.metrics, names_); }

 private:
  TrainingFolder* folder_ = nullptr;
  std::vector<std::string> names_;
};

class EvolutionChartCallback : public TrainCallback {
 public:
  void on_generation(const GenerationEvent& event) override {
    event.folder.save("evolve.png", [&](const fs::path& file) {
      save_picture(file, rasterize(evolution_chart(event.scores), 1.5));
    });
  }
};

}  // namespace

std::shared_ptr<TrainCallback> csv_callback() {
  return std::make_shared<CsvCallback>();
}

std::shared_ptr<TrainCallback> evolution_chart_callback() {
  return std::make_shared<EvolutionChartCallback>();
}

Callbacks standard_callbacks(const TrainConfig& config) {
  Callbacks callbacks;
  if (config.generations > 0) {
    // A generation's own folder is emptied when it is over, so reports on it would be wasted.
    if (!config.skips_plots) callbacks.push_back(evolution_chart_callback());
  } else {
    const auto tensorboard = std::make_shared<TensorBoardCallback>();
    callbacks = {csv_callback(), tensorboard};
    if (!config.skips_plots) callbacks.push_back(html_callback(config.batch_size, tensorboard));
  }
  // The console comes last, so that a file exists by the time that a line names it.
  callbacks.push_back(console_callback(config));
  return callbacks;
}

}  // namespace yoke
