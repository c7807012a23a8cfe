// Runs one training-step fixture, prints the largest errors, and exits with 0 if all are within bounds.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "engine/backends.h"
#include "ops/arithmetic/op.h"
#include "tasks/detect/task.h"
#include "tests/reference/fixtures.h"
#include "train/step/graphs.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

constexpr auto usage = R"(usage: parity FOLDER [--gpu] [--fp32] [--tight]
  --gpu    on GPU 0, in float32
  --fp32   leave out the float64 run
  --tight  train under the smallest memory budget that needs no micro-batches)";

struct Bounds {
  double loss, head, layer, statistics, prediction, gradient, median_gradient;
};

/// Those of the fixtures' README. Rounding can move a value across a corner or change a pooling winner.
Bounds bounds_for(DType dtype, const Model& model) {
  if (dtype == DType::f64) return {1e-6, 1e-6, 1e-6, 1e-6, 1e-6, 1e-6, 1e-6};
  const bool has_corners =
      model.dialect().name == "yolov7" ||
      std::ranges::any_of(std::array{"ReLU", "leaky", "MaxPool2d", "Hardswish"}, [&](const char* word) {
        return model.file().source.text.find(word) != std::string::npos;
      });
  return {5e-5, 5e-4, 1e-4, 1e-5, 3e-4, has_corners ? 5e-2 : 5e-4, has_corners ? 1e-2 : 5e-4};
}

struct Errors {
  std::vector<std::pair<std::string, double>> all;

  void add(const std::string& name, double error) {
    all.emplace_back(name, std::isnan(error) ? INFINITY : error);
  }
};

class Parity {
 public:
  Parity(const fs::path& folder, Device& device, DType dtype)
      : folder_(fs::canonical(folder)),
        case_(read_json(folder_ / "case.json")),
        samples_(Safetensors::read(folder_ / "expected.safetensors").tensors),
        device_(device),
        model_(model_file_of(case_, locate(case_["model"])), dtype),
        bounds_(bounds_for(dtype, model_)),
        weights_(formula_weights(model_, case_["seed"])),
        loss_(loss_settings_of(case_["hyp"], case_["loss_kind"], static_cast<int>(model_.strides().size()),
                               model_.file().classes)) {
    batch_ = batch_of(Safetensors::read(locate(case_["input"])).tensors);
    for (Instances& labels : batch_.labels) {
      for (int& id : labels.classes) id %= model_.file().classes;
      boxes_ += std::ssize(labels);
    }
  }

  bool run(bool tight) {
    fmt::print("{} on {} in {}\n", folder_.filename().string(), device_.name(), name_of(model_.dtype()));
    report_equal("parameter count", model_.parameters() == case_["parameters"]);
    report_equal("weights", weights_checksum(model_, weights_) == case_["weights_checksum"]);
    check_prediction(model_, "eval");
    if (case_.contains("eval_one2one")) {
      ModelFile file = model_.file();
      file.predict_without_nms();
      check_prediction(Model(file, model_.dtype()), "eval_one2one");
    }
    check_layers();
    check_training_step(tight);
    return passed_;
  }

 private:
  /// A case's files lie two levels above it, or in the shared folder.
  fs::path locate(const std::string& name) const {
    for (const fs::path& root :
         {folder_.parent_path().parent_path(), shared_folder(), shared_folder() / "reference",
          shared_folder() / "reference/ultralytics-8.4.190"}) {
      if (exists(root / name)) return root / name;
    }
    refuse("cannot find {} above {} or in {}", name, folder_.string(), shared_folder().string());
  }

  void report_equal(const char* what, bool equal) {
    fmt::print("  {:<22} {}\n", what, equal ? "same" : "DIFFERENT");
    passed_ &= equal;
  }

  void report(const char* what, const Errors& errors, double bound) {
    const auto worst = std::ranges::max(errors.all, {}, [](const auto& error) { return error.second; });
    const auto first =
        std::ranges::find_if(errors.all, [&](const auto& error) { return error.second > bound; });
    fmt::print("  {:<22} {:.1e} (bound {:.0e}) {}{}\n", what, worst.second, bound, worst.first,
               first == errors.all.end() ? "" : "  FAILED, first at " + first->first);
    passed_ &= first == errors.all.end();
  }

  NamedTensors run_graph(Graph graph, const NamedTensors& inputs) const {
    return run_model(std::move(graph), model_, weights_, device_, batch_, inputs);
  }

  /// The largest difference from a stored sample, over `1 + relative * |expected|`.
  double sample_error(const std::string& name, const Doubles& values, size_t step, double relative) const {
    const Doubles expected = samples_.at(name).to_doubles();
    double worst = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      const double error =
          std::abs(values.at(i * step) - expected[i]) / (1 + relative * std::abs(expected[i]));
      if (!(error <= worst)) worst = std::isnan(error) ? INFINITY : error;
    }
    return worst;
  }

  void check_prediction(const Model& model, const std::string& key) {
    Graph graph;
    const Predictions predictions = model.head().decode(model.build(graph, batch_.shape, false));
    graph.output(key, predictions.rows);
    if (predictions.prototypes) graph.output("eval_proto", predictions.prototypes);
    Errors errors;
    for (const auto& [name, output] : run_graph(std::move(graph), {})) {
      const Doubles values =
          name == key ? upstream_predictions(output, model) : output.permuted({0, 3, 1, 2}).to_doubles();
      errors.add(name + " samples", sample_error(name, values, case_[name]["step"], 1));
      errors.add(name + " digest", digest_error(name, values, case_[name]["digest"]));
    }
    report(key == "eval" ? "prediction" : "prediction without NMS", errors, bounds_.prediction);
  }

  /// A graph that exposes what is in between, which locates a fault.
  void check_layers() {
    Graph graph;
    const Forward forward = model_.build(graph, batch_.shape, true);
    const Loss loss = model_.head().add_loss(forward, {boxes_}, loss_);
    const Values heads = all_heads(forward);
    const Values gradients = grad(loss.total, forward.layers);
    for (size_t i = 0; i < forward.layers.size(); ++i) {
      graph.output(fmt::format("layer.{}", i), forward.layers[i]);
      if (gradients[i]) graph.output(fmt::format("grad.{}", i), gradients[i]);
    }
    for (size_t i = 0; i < heads.size(); ++i) graph.output(fmt::format("head.{}", i), heads[i]);
    for (const auto& [name, value] : loss.assignment) graph.output(name, value);
    graph.output("total", loss.total);
    const NamedTensors outputs = run_graph(
        std::move(graph),
        task_of(model_).encode_targets(batch_.labels, TargetFormat::of(model_.file(), model_.dtype(),
                                                                       batch_.shape, loss_.hyperparameters)));

    Errors layer_errors;
    Errors gradient_errors;
    for (const Json& layer : case_["layers"]) {
      const std::string index = layer["i"].dump();
      const auto error = [&](const std::string& output, const char* key) {
        const HostTensor& map = outputs.at(output + index);
        const bool is_head = layer.value("type", "") == "YOLOLayer";
        return digest_error(
            "layer." + index,
            is_head ? upstream_head(map, forward.grid) : map.permuted({0, 3, 1, 2}).to_doubles(), layer[key]);
      };
      layer_errors.add("layer " + index, error("layer.", "out"));
      if (!layer["grad"].is_null()) gradient_errors.add("layer " + index, error("grad.", "grad"));
    }
    std::ranges::reverse(gradient_errors.all);
    Errors head_errors;
    const std::vector<Doubles> head_values = upstream_heads(outputs, "head.", forward);
    for (size_t i = 0; i < head_values.size(); ++i) {
      const std::string name = fmt::format("head.{}", i);
      const Doubles& values = head_values[i];
      head_errors.add(name, sample_error(name, values, case_["heads"][i]["step"], 0));
      layer_errors.add(name, digest_error(name, values, case_["heads"][i]["digest"]));
    }
    report("layer outputs", layer_errors, bounds_.layer);
    report("head elements", head_errors, bounds_.head);
    check_assignment(outputs, forward.grid, "assignment", "");
    if (forward.one_to_one) {
      check_assignment(outputs, forward.grid, "assignment_one2one", "one2one.");
      Errors errors = term_errors(outputs.at("one2many.terms").to_doubles(), case_["loss_one2many"]);
      errors.add("mix", relative_error(outputs.at("total").to_doubles().at(0), case_["loss"]["total"]));
      report("one-to-many loss", errors, bounds_.loss);
    }
    report("layer gradients", gradient_errors, bounds_.gradient);
  }

  static double relative_error(double value, double expected) {
    return std::abs(value - expected) / std::max(std::abs(expected), 1e-300);
  }

  Errors term_errors(const LossTerms& terms, const Json& expected) const {
    Errors errors;
    for (size_t i = 0; const LossTerm& term : model_.loss_terms())
      errors.add(term.name, relative_error(terms.at(i++), expected.at(term.name)));
    return errors;
  }

  /// `prefix` names the branch among the `outputs`.
  void check_assignment(const NamedTensors& outputs, const AnchorGrid& grid, const char* key,
                        const std::string& prefix) {
    Doubles weights =
        outputs.contains(prefix + "weights") ? outputs.at(prefix + "weights").to_doubles() : Doubles();
    for (const auto& [name, rows] : case_[key].items()) {
      if (name == "weights") continue;
      auto expected = rows.get<std::vector<std::vector<int>>>();
      std::ranges::sort(expected);
      const HostTensor& ours = outputs.at(prefix + name);
      report_equal(
          (prefix + name).c_str(),
          (weights.empty() ? sorted_matches(ours, grid) : sorted_owners(ours, grid, weights)) == expected);
    }
  }

  RunPlan plan_step(bool tight) const {
    Workload workload;
    workload.training = {{batch_.shape}, [&](int /*images*/) { return boxes_; }};
    workload.loss = loss_;
    RunPlan plan = plan_run(model_, workload, device_, {});
    if (!tight) return plan;
    const size_t roomy = plan.arena_bytes();
    const size_t least =
        make_plan(gradient_graph(model_, loss_, batch_.shape, {boxes_}), device_, {.arena_limit = 0})
            .arena_bytes;
    plan = plan_run(model_, workload, device_, {plan.fixed_bytes() + least});
    fmt::print("  the arena is {} instead of {}, repeating {:.1f}% of the arithmetic\n",
               format_bytes(plan.arena_bytes()), format_bytes(roomy), 100 * plan.recomputed_flops_fraction());
    ensure(plan.fits() && plan.micro_batches() == 1 && plan.arena_bytes() < roomy,
           "the tight budget was not met by recomputation");
    return plan;
  }

  /// The programs that training runs.
  void check_training_step(bool tight) {
    Runner runner(model_, device_, plan_step(tight), weights_);
    const LossTerms terms = runner.add_gradient(batch_)();
    const int summed_images = case_["loss_kind"] == "classify" ? 1 : batch_.shape.images;
    // A head with two branches reports the second. `check_layers` has checked the first, and their mix.
    const bool is_mixed = case_.contains("loss_one2one");
    Errors loss_errors = term_errors(terms, case_[is_mixed ? "loss_one2one" : "loss"]);
    if (!is_mixed)
      loss_errors.add("total", relative_error(total_of(terms) * summed_images, case_["loss"]["total"]));
    report("loss", loss_errors, bounds_.loss);

    const StateDict gradients = runner.gradient();
    const StateDict after = runner.weights();
    Errors gradient_errors;
    Errors statistic_errors;
    Doubles sizes;
    for (const auto& [name, digest] : case_["grads"].items()) {
      // A parameter that is not trained.
      if (digest.is_null()) continue;
      sizes.push_back(
          digest_error(name, gradients.at(name).to_doubles(), digest, 1e-4 * case_["grad_l2"].get<double>()));
      gradient_errors.add(name, sizes.back());
    }
    for (const auto& [name, digest] : case_["bn_after"].items()) {
      statistic_errors.add(name, digest_error(name, after.at(name).to_doubles(), digest));
    }
    report("parameter gradients", gradient_errors, bounds_.gradient);
    report("  their median", {{{"", median(sizes)}}}, bounds_.median_gradient);
    report("running statistics", statistic_errors, bounds_.statistics);
  }

  fs::path folder_;
  Json case_;
  NamedTensors samples_;
  Device& device_;
  Model model_;
  Bounds bounds_;
  StateDict weights_;
  LossSettings loss_;
  Batch batch_;
  int64_t boxes_ = 0;
  bool passed_ = true;
};

int run(std::vector<std::string> arguments) {
  const bool on_gpu = std::erase(arguments, "--gpu") > 0;
  const bool only_float32 = std::erase(arguments, "--fp32") > 0 || on_gpu;
  const bool tight = std::erase(arguments, "--tight") > 0;
  require(arguments.size() == 1 && fs::is_directory(arguments[0]), "{}", usage);
  const std::unique_ptr<Device> device = on_gpu ? open_gpu(0) : open_cpu();
  bool passed = Parity(arguments[0], *device, DType::f32).run(tight);
  if (!only_float32) passed &= Parity(arguments[0], *device, DType::f64).run(tight);
  std::puts(passed ? "passed" : "FAILED");
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace yoke

int main(int argc, char** argv) {
  try {
    return yoke::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "parity: %s\n", error.what());
    return 2;
  }
}
