#include "train/finished_run.h"

#include <nlohmann/json.hpp>

#include <sstream>

#include "engine/io/output_folder.h"

namespace yoke {
namespace {

constexpr size_t max_run_file_bytes = 256 << 20;
constexpr auto further_training = "To train these weights further in a new run, use --weights";

/// A folder from before folders had a record has no digests, so its files are taken on trust.
std::string read_run_file(const OutputRecord& record, const StoppedRun& run, const char* name) {
  const fs::path file = record.path() / name;
  require(fs::is_regular_file(file),
          "--resume: {} is from a finished run, which can only go on with its {}. {}", run.path.string(),
          file.string(), further_training);
  require(record.run_id().empty() || record.is_free(name),
          "--resume: {} is not as the finished run wrote it. {}", file.string(), further_training);
  return read_file(file, max_run_file_bytes);
}

/// Undoes `settings_yaml`, which writes each value as JSON on one line.
nlohmann::json settings_of_yaml(const std::string& text) {
  nlohmann::json settings;
  std::istringstream lines(text);
  for (std::string key, value; std::getline(lines, key, ':') && std::getline(lines, value);)
    settings[key] = nlohmann::json::parse(value);
  const nlohmann::json sides = settings.at("img_size");
  const nlohmann::json sizes = settings.at("training_sizes");
  settings.update({{"image_size", sides.at(0)},
                   {"validation_size", sides.at(1)},
                   {"size_range", {sizes.at(0), sizes.at(sizes.size() - 1)}},
                   {"device", settings.value("device_flag", "")}});
  // This is the number that the run found on its machine, and not one that was asked for.
  settings.erase("workers");
  return settings;
}

/// The header and the first rows. A lengthened run that was killed may have written one more.
std::string first_results(const std::string& csv, int epochs, const StoppedRun& run) {
  size_t end = 0;
  for (int line = 0; line <= epochs; ++line) {
    end = csv.find('\n', end);
    require(end != std::string::npos,
            "--resume: {} has {} epochs, and the results.csv of its folder has fewer. {}", run.path.string(),
            epochs, further_training);
    ++end;
  }
  return csv.substr(0, end);
}

}  // namespace

nlohmann::json describe_finished_run(const StoppedRun& run) {
  const OutputRecord record(run.folder());
  const bool is_last = run.path == record.path() / last_weights && run.file.metadata.contains("epochs");
  require(is_last && (record.run_id().empty() || record.is_free(last_weights)),
          "--resume: {} is not a run's own {}. {}", run.path.string(), last_weights, further_training);
  const int epochs = nlohmann::json::parse(run.file.metadata.at("epochs")).get<int>();
  nlohmann::json stored = settings_of_yaml(read_run_file(record, run, "opt.yaml"));
  stored["hyperparameters"] = read_run_file(record, run, "hyp.yaml");
  stored["progress"] = {{"run_id", record.run_id()},
                        {"epochs_done", epochs},
                        {"results", first_results(read_run_file(record, run, "results.csv"), epochs, run)}};
  return stored;
}

}  // namespace yoke
